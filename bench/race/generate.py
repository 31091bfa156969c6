"""Makes up inputs for wiki_trends and flight_delays, shaped like a day of Wikipedia's edits and like New York's flights.

    generate.py FOLDER MEGABYTES SPELLING

A period is drawn with a fixed seed, and then repeated with later dates. The spelling `other` has CRLF, spaces after
JSON's colons and commas, and the keys and columns in another order.
"""
import itertools
import json
import random
import re
import string
import sys
from datetime import date, datetime, timedelta
from pathlib import Path

START = datetime(2020, 1, 1)
DATE = re.compile(r"(\d{4}-\d\d-\d\d)(?=T)")
AIRPORTS = ["EWR", "JFK", "LGA"]
FLIGHT_DAYS = 60


def zipf(rng, names, exponent, count):
    weights = itertools.accumulate(rank ** -exponent for rank in range(1, len(names) + 1))
    return rng.choices(names, cum_weights=list(weights), k=count)


def edits(rng, count=39_000):
    """Most pages are edited once an hour at most, one title in five is over 24 bytes, and some are not ASCII."""
    def title():
        letters = "абвгдеклмнопрст" if rng.random() < 0.12 else string.ascii_lowercase
        return " ".join("".join(rng.choices(letters, k=rng.randint(3, 9))) for _ in range(rng.choice([1, 2, 2, 2, 3, 4])))

    languages = [a + b for a in "abcdefg" for b in "hijklmn"]
    channels = zipf(rng, [f"#{language}.wikipedia" for language in languages], 1.2, count)
    users = zipf(rng, [f"user-{number:05}" for number in range(40_000)], 0.75, count)
    moments = sorted(rng.randrange(86_400_000) for _ in range(count))
    pages = []
    for moment, channel, user in zip(moments, channels, users):
        pages.append(rng.choice(pages[-200:]) if pages and rng.random() < 0.1 else (channel, title()))
        time = START + timedelta(milliseconds=moment - rng.choice([0] * 9 + [rng.randrange(min(moment, 60_000) + 1)]))
        delta = round(rng.choice([1, 1, 1, -1]) * rng.lognormvariate(3.5, 2))
        flags = dict(isAnonymous=0.1, isMinor=0.4, isNew=0.2, isRobot=0.39)
        yield dict(time=time.isoformat(timespec="milliseconds") + "Z", channel=pages[-1][0],
                   **{name: rng.random() < share for name, share in flags.items()},
                   page=pages[-1][1], user=user, delta=delta, added=max(delta, 0), deleted=max(-delta, 0))


def flights(rng):
    """Each day is listed by the time that the flights left, and then come those that were cancelled."""
    def clock(minutes):
        return minutes // 60 % 24 * 100 + minutes % 60

    for day in (START + timedelta(number) for number in range(FLIGHT_DAYS)):
        plans = [(rng.randrange(300, 1320), None if rng.random() < 0.03 else round(rng.expovariate(1 / 20)) - 10)
                 for _ in range(880)]
        for due, delay in sorted(plans, key=lambda plan: 9999 if plan[1] is None else sum(plan)):
            air = rng.randrange(30, 360)

            def if_flown(value):
                return "NA" if delay is None else value(delay)

            yield dict(year=day.year, month=day.month, day=day.day, dep_time=if_flown(lambda late: clock(due + late)),
                       sched_dep_time=clock(due), dep_delay=if_flown(int),
                       arr_time=if_flown(lambda late: clock(due + late + air)), sched_arr_time=clock(due + air),
                       arr_delay=if_flown(int), carrier=rng.choice(["UA", "AA", "B6", "DL"]), flight=rng.randrange(1, 5000),
                       tailnum=f"N{rng.randrange(10_000, 99_999)}", origin=rng.choice(AIRPORTS),
                       dest="".join(rng.choices(string.ascii_uppercase, k=3)), air_time=if_flown(lambda _: air),
                       distance=7 * air, hour=due // 60, minute=due % 60,
                       time_hour=(day + timedelta(hours=due // 60)).isoformat() + "Z")


def weather(rng):
    for time in (START + timedelta(hours=hour) for hour in range(24 * FLIGHT_DAYS)):
        for origin in AIRPORTS:
            wind = 1.15078 * rng.randrange(25)
            yield dict(origin=origin, year=time.year, month=time.month, day=time.day, hour=time.hour,
                       **{name: round(rng.uniform(10, 90), 2) for name in ("temp", "dewp", "humid")},
                       wind_dir=10 * rng.randrange(36), wind_speed=wind, wind_gust=wind + 9 if rng.random() < 0.3 else "NA",
                       precip=0, pressure=round(rng.uniform(990, 1040), 1), visib=rng.choice([10] * 6 + [0.25, 2.5, 7]),
                       time_hour=time.isoformat() + "Z")


def spell(name, rows, is_usual):
    """Returns the header and the records."""
    rows = [row if is_usual else dict(sorted(row.items())) for row in rows]
    ending = "\n" if is_usual else "\r\n"
    if name.endswith(".jsonl"):
        marks = (",", ":") if is_usual else (", ", ": ")
        return "", "".join(json.dumps(row, separators=marks, ensure_ascii=False) + ending for row in rows)
    return ",".join(rows[0]) + ending, "".join(",".join(map(str, row.values())) + ending for row in rows)


def repeat(path, header, records, copies, days):
    parts = DATE.split(records)
    dates = parts[1::2]
    with path.open("wb") as file:
        file.write(header.encode())
        for copy in range(copies):
            later = {day: str(date.fromisoformat(day) + timedelta(copy * days)) for day in set(dates)}
            parts[1::2] = [later[day] for day in dates]
            file.write("".join(parts).encode())


def main(folder, megabytes, spelling):
    rng = random.Random(1)
    for makers, days in [({"edits.jsonl": edits}, 1), ({"flights.csv": flights, "weather.csv": weather}, FLIGHT_DAYS)]:
        texts = {name: spell(name, make(rng), spelling == "usual") for name, make in makers.items()}
        copies = max(1, round(float(megabytes) * 1e6 / sum(len(records.encode()) for _, records in texts.values())))
        for name, (header, records) in texts.items():
            repeat(Path(folder, name), header, records, copies, days)


if __name__ == "__main__":
    main(*sys.argv[1:])
