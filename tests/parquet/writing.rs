//! What millstream writes has the same values and types in DuckDB, in PyArrow and in millstream.

use crate::services::{Events, assert_says, plain};
use crate::support::{Tick, debugged, parts, python, read};
use millstream::connectors::files::ParquetCodec;
use millstream::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use tempfile::TempDir;

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Side {
    Buy,
    Sell,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Line {
    sku: char,
    sizes: Vec<Option<i16>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Order {
    #[serde(alias = "a_number")]
    id: u64,
    small: i8,
    total: i128,
    price: Option<f32>,
    side: Side,
    placed_at: IsoTime,
    due: Timestamp,
    window: Window,
    lines: Option<Vec<Line>>,
    tags: BTreeMap<String, f64>,
    pair: (bool, u32),
    raw: Vec<u8>,
    outcome: Result<u8, String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    note: String,
}

fn orders() -> Vec<Order> {
    let first = Order {
        id: u64::MAX,
        small: -3,
        total: -(10i128.pow(30)),
        price: None,
        side: Side::Buy,
        placed_at: "1969-12-31T23:59:59.999999Z".parse().unwrap(),
        due: 1500,
        window: Window { start: 0, end: 60_000 },
        lines: None,
        tags: BTreeMap::new(),
        pair: (true, u32::MAX),
        raw: vec![0, 255],
        outcome: Ok(1),
        note: String::new(),
    };
    let lines = vec![Line { sku: 'é', sizes: vec![Some(-1), None] }, Line { sku: 'b', sizes: Vec::new() }];
    let (tags, outcome) = ([("a".into(), 0.5), ("b".into(), 1.0)].into(), Err("no".into()));
    let second = Order {
        price: Some(1.5),
        side: Side::Sell,
        lines: Some(lines),
        tags,
        outcome,
        note: "=x".into(),
        ..first.clone()
    };
    vec![first.clone(), second, Order { lines: Some(Vec::new()), ..first }]
}

const CHECK: &str = r#"
import glob
utc = lambda **since: dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc) + dt.timedelta(**since)
first = dict(id=2**64 - 1, small=-3, total=decimal.Decimal(-10**30), price=None, side='Buy', placed_at=utc(microseconds=-1),
    due=utc(seconds=1.5), window=dict(start=utc(), end=utc(minutes=1)), lines=None, tags=[], pair=dict(_0=True, _1=2**32 - 1),
    raw=b'\x00\xff', outcome='{"Ok":1}', note=None)
second = dict(first, price=1.5, side='Sell', lines=[dict(sku='é', sizes=[-1, None]), dict(sku='b', sizes=[])],
    tags=[('a', 0.5), ('b', 1.0)], outcome='{"Err":"no"}', note='=x')
[file] = glob.glob('*.parquet')
duckdb.sql("set timezone = 'UTC'")
for table in [pq.read_table(file), pa.table(duckdb.read_parquet(file))]:
    assert table.to_pylist() == [first, second, dict(first, lines=[])], table.to_pylist()
print(pq.read_metadata(file).row_group(0).column(0).compression)
print(*duckdb.read_parquet(file).types, sep='; ')
print(*(f"{field.type}{'?' * field.nullable}" for field in pq.read_schema(file) if field.type.num_fields == 0), sep='; ')
"#;

#[test]
fn values_and_types_are_equal_in_duckdb_pyarrow_and_millstream() {
    use ParquetCodec::*;
    for (codec, name) in [(Snappy, "SNAPPY"), (Zstd, "ZSTD"), (Gzip, "GZIP"), (Uncompressed, "UNCOMPRESSED")] {
        let folder = TempDir::new().unwrap();
        let job = stream!({
            source(iter(orders())).sink(files::parquet_dir(&folder).timestamps(["due"]).codec(codec));
        });
        job.run(&plain().with_parallelism(1)).unwrap();
        assert_eq!(read::<Order>(&folder), debugged(orders()));
        let zoned = "TIMESTAMP WITH TIME ZONE";
        let duckdb = format!(
            "UBIGINT; TINYINT; DECIMAL(38,0); FLOAT; VARCHAR; {zoned}; {zoned}; STRUCT(\"start\" {zoned}, \"end\" {zoned}); \
             STRUCT(sku VARCHAR, sizes SMALLINT[])[]; MAP(VARCHAR, DOUBLE); STRUCT(\"_0\" BOOLEAN, \"_1\" UINTEGER); BLOB; JSON; VARCHAR"
        );
        let pyarrow = "uint64; int8; decimal128(38, 0); float?; string; timestamp[us, tz=UTC]; timestamp[ms, tz=UTC]; binary; \
                       extension<arrow.json>?; string?";
        assert_eq!(python(&folder, CHECK), format!("{name}\n{duckdb}\n{pyarrow}\n"));
    }
}

#[test]
fn a_type_with_no_schema_is_refused_at_the_start_and_a_value_by_its_field() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Flattened {
        #[serde(flatten)]
        tick: Tick,
    }
    let folder = TempDir::new().unwrap();
    let job = stream!({
        source(iter(Vec::<Flattened>::new())).sink(files::parquet_dir(&folder));
    });
    assert_says(job.run(&plain()).unwrap_err(), "`Flattened` has no fixed fields, so it gives no Parquet schema");

    let write = |order: Order, timestamps: &str| {
        let (events, output) = (Events::default(), files::parquet_dir(&folder).timestamps([timestamps]));
        let job = stream!({
            source(iter(vec![order])).sink(output);
        });
        job.run(&events.options()).map_or_else(|error| error.to_string(), |_| events.text())
    };
    let first = || orders().remove(0);
    assert_says(write(first(), "small"), "`timestamps` names `small`, but `Order` has no such field");
    assert_says(write(Order { total: i128::MAX, ..first() }, "due"), "the field `total` cannot be written as Parquet");
    assert!(parts(&folder).is_empty());
    let placed_at = "2025-03-01T00:00:00.000000001Z".parse().unwrap();
    assert_says(write(Order { placed_at, ..first() }, "due"), "rounded down to the microsecond");
}

#[test]
fn many_partitions_each_get_one_file_with_one_row_group() {
    let folder = TempDir::new().unwrap();
    let output = files::parquet_dir(&folder).partition_by(|tick: &Tick| format!("shard={}", tick.id % 300));
    let job = stream!({
        source(iter((0..30_000).map(Tick::new))).sink(output);
    });
    job.run(&plain().with_parallelism(1)).unwrap();
    let script = r#"print(duckdb.sql("select count(*), count(distinct id), bool_and(shard = id % 300) from '*/*.parquet'").fetchall()[0],
    duckdb.sql("select count(*), max(num_row_groups) from parquet_file_metadata('*/*.parquet')").fetchall()[0])"#;
    assert_eq!(python(&folder, script), "(30000, 30000, True) (300, 1)\n");
}
