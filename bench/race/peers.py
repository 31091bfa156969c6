"""The two jobs in DuckDB and Polars, written for speed. `race.py` runs this in a process of its own.

    peers.py run ENGINE JOB THREADS OUT FILE...    prints the wall and CPU seconds, without the imports
    peers.py compare FOLDER...                     fails unless all folders hold the same rows
    peers.py convert FROM TO                       writes the CSV files of flight_delays as Parquet
"""
import os
import sys
import time

MINUTE, HOUR = 60_000, 3_600_000


def duckdb_wiki_trends(duckdb, out, edits):
    duckdb.execute(f"""
        create table edits as select epoch_ms(time) as t, channel, page, "user", delta
        from read_json('{edits}', format = 'newline_delimited', columns = {{time: timestamp, channel: varchar,
            page: varchar, "user": varchar, isRobot: boolean, delta: bigint}}) where not isRobot;
        copy (select 'count' as kind, channel, t - t % {10 * MINUTE} as window_start,
                window_start + {10 * MINUTE} as window_end, count(*) as edits, sum(delta)::bigint as delta
            from edits group by all) to '{out}/counts.jsonl';
        copy (select 'top_page' as kind, channel, window_start, window_start + {HOUR} as window_end, page, edits,
                row_number() over (partition by channel, window_start order by edits desc, page) as rank
            from (select channel, page, t - t % {HOUR} as window_start, count(*) as edits from edits group by all)
            qualify rank <= 3) to '{out}/pages.jsonl';
        copy (with marked as (
                select "user", t, delta, coalesce(t - lag(t) over w > {30 * MINUTE}, true) as opens
                from edits window w as (partition by "user" order by t)),
            numbered as (select *, sum(opens::int) over (partition by "user" order by t) as session from marked)
            select 'session' as kind, "user", min(t) as window_start, max(t) + {30 * MINUTE} as window_end,
                count(*) as edits, sum(delta)::bigint as delta
            from numbered group by "user", session) to '{out}/sessions.jsonl'""")


def duckdb_table(file):
    if file.endswith(".parquet"):
        return f"read_parquet('{file}')"
    types = "dep_delay: int" if "flights" in os.path.basename(file) else "visib: double, wind_gust: double"
    return f"read_csv('{file}', nullstr = 'NA', types = {{time_hour: timestamp, {types}}})"


def duckdb_flight_delays(duckdb, out, flights, weather):
    # An equality on the hour makes it a hash join; the plain range join is far slower.
    duckdb.execute(f"""
        copy (with f as (
                select origin, dep_delay as delay, epoch_ms(time_hour) + minute * {MINUTE} as t
                from {duckdb_table(flights)}),
            w as (
                select origin, visib, wind_gust as gust, epoch_ms(time_hour) as t
                from {duckdb_table(weather)}),
            hourly as (
                select f.origin, hour, count(*) as n, count(delay) as known, count(*) filter (delay > 15) as late,
                    sum(delay) as total, max(delay) as worst, min(visib) as visib, max(gust) as gust
                from f join (select *, t - t % {HOUR} + unnest([0, {HOUR}]) as hour from w) w
                on f.origin = w.origin and f.t - f.t % {HOUR} = hour and f.t - w.t between 0 and {HOUR} group by all)
            select origin, hour - back * {HOUR} as window_start, window_start + {3 * HOUR} as window_end,
                sum(n)::bigint as pairs, sum(n - known)::bigint as cancelled, sum(late)::bigint as delayed,
                sum(total) / sum(known) as mean_delay, max(worst) as max_delay,
                min(visib) as min_visib, max(gust) as max_gust
            from hourly, range(3) as slides(back) group by all) to '{out}/airports.jsonl'""")


def polars_wiki_trends(pl, out, edits):
    c, text = pl.col, pl.String
    schema = dict(time=text, channel=text, page=text, user=text, isRobot=pl.Boolean, delta=pl.Int64)
    t = c.time.str.to_datetime("%Y-%m-%dT%H:%M:%S%.3fZ", time_unit="ms", cache=False).dt.epoch("ms")
    edits = pl.scan_ndjson(edits, schema=schema).filter(~c.isRobot).select("channel", "page", "user", "delta", t=t)
    edits = edits.collect(engine="streaming").lazy()
    counts = (edits.group_by("channel", window_start=c.t - c.t % (10 * MINUTE)).agg(c.delta.sum(), edits=pl.len())
              .with_columns(window_end=c.window_start + 10 * MINUTE))
    pages = (edits.group_by("channel", "page", window_start=c.t - c.t % HOUR).agg(edits=pl.len())
             .sort("window_start", "channel", "edits", "page", descending=[False, False, True, False])
             .with_columns(rank=pl.int_range(1, pl.len() + 1).over("channel", "window_start")).filter(c.rank <= 3)
             .with_columns(window_end=c.window_start + HOUR))
    opens = ((c.user != c.user.shift()) | (c.t.diff() > 30 * MINUTE)).fill_null(True)
    sessions = (edits.sort(c.user.cast(pl.Categorical).to_physical(), "t").group_by(session=opens.cum_sum())
                .agg(c.user.first(), c.delta.sum(), window_start=c.t.min(), window_end=c.t.max() + 30 * MINUTE,
                     edits=pl.len()).drop("session"))
    for kind, rows in dict(count=counts, top_page=pages, session=sessions).items():
        rows.with_columns(kind=pl.lit(kind)).collect().write_ndjson(f"{out}/{kind}.jsonl")


def polars_flight_delays(pl, out, flights, weather):
    c = pl.col
    t = c.time_hour.str.to_datetime("%Y-%m-%dT%H:%M:%SZ", time_unit="ms").dt.epoch("ms")
    f = (pl.scan_csv(flights, null_values="NA").select("origin", delay=c.dep_delay, t=t + c.minute * MINUTE)
         .with_columns(hour=c.t - c.t % HOUR))
    w = (pl.scan_csv(weather, null_values="NA", schema_overrides=dict(visib=pl.Float64, wind_gust=pl.Float64))
         .select("origin", "visib", "wind_gust", seen=t).join(pl.LazyFrame(dict(ahead=[0, HOUR])), how="cross")
         .with_columns(hour=c.seen - c.seen % HOUR + c.ahead))
    hourly = (f.join(w, on=["origin", "hour"]).filter((c.t - c.seen).is_between(0, HOUR)).group_by("origin", "hour")
              .agg(c.visib.min(), c.wind_gust.max(), n=pl.len(), known=c.delay.count(), late=(c.delay > 15).sum(),
                   total=c.delay.sum(), worst=c.delay.max()))
    (hourly.join(pl.LazyFrame(dict(back=[0, HOUR, 2 * HOUR])), how="cross")
     .group_by("origin", window_start=c.hour - c.back)
     .agg(pairs=c.n.sum(), cancelled=(c.n - c.known).sum(), delayed=c.late.sum(), max_delay=c.worst.max(),
          mean_delay=c.total.sum() / c.known.sum(), min_visib=c.visib.min(), max_gust=c.wind_gust.max())
     .with_columns(c.mean_delay.fill_nan(None), window_end=c.window_start + 3 * HOUR)
     .collect(engine="streaming").write_ndjson(f"{out}/airports.jsonl"))


def run(name, job, threads, out, *files):
    os.environ["POLARS_MAX_THREADS"] = threads
    engine = __import__(name)
    if name == "duckdb":
        engine = engine.connect(config=dict(threads=threads, preserve_insertion_order=False))
        engine.execute("set enable_progress_bar = false")
    wall, cpu = time.perf_counter(), time.process_time()
    globals()[f"{name}_{job}"](engine, out, *files)
    print(time.perf_counter() - wall, time.process_time() - cpu)


def compare(first, *others):
    import duckdb
    duckdb.execute("set enable_progress_bar = false")

    def load(folder):
        rows = duckdb.sql(f"from read_json('{folder}/[!.]*.jsonl', union_by_name = true, sample_size = -1)")
        columns = sorted(zip(rows.columns, map(str, rows.types)))
        return rows.select(", ".join(f'round("{c}", 6) as "{c}"' if t == "DOUBLE" else f'"{c}"' for c, t in columns))

    load(first).create("expected")
    for other in others:
        found = load(other)
        assert found.columns == duckdb.table("expected").columns, f"{other} has the fields {found.columns}"
        extra = duckdb.sql("from found except all from expected limit 3").fetchall()
        assert not extra and len(found) == len(duckdb.table("expected")), f"{other} differs from {first}: {extra}"
    print(f"the answers are equal ({len(found)} rows)")


def convert(source, target):
    import duckdb
    duckdb.execute("set enable_progress_bar = false")
    for name in ["flights", "weather"]:
        duckdb.execute(f"copy (from {duckdb_table(f'{source}/{name}.csv')}) to '{target}/{name}.parquet'")


if __name__ == "__main__":
    dict(run=run, compare=compare, convert=convert)[sys.argv[1]](*sys.argv[2:])
