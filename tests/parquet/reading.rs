//! What DuckDB and PyArrow write becomes records.

#![expect(dead_code, reason = "the records are only debugged")]

use crate::services::{assert_says, plain};
use crate::support::{Outcome, Tick, debugged, read, refusal, try_read, written_by};
use millstream::prelude::*;
use millstream::time::{Time, TimeRules};
use serde::Deserialize;
use std::collections::BTreeMap;

#[derive(Debug, Deserialize)]
struct Item {
    sku: String,
    sizes: Vec<Option<u8>>,
}

#[derive(Debug, Deserialize)]
enum Side {
    Buy,
    Sell,
}

#[derive(Debug, Deserialize)]
struct Order {
    id: u64,
    side: Side,
    price: Option<f64>,
    exact: String,
    paid: bool,
    items: Option<Vec<Item>>,
    tags: BTreeMap<String, Option<i32>>,
    place: Option<(f32, f32)>,
    raw: Vec<u8>,
    placed_at: IsoTime,
}

const ORDERS: &str = "
def order(n):
    items = None if n % 5 == 0 else [dict(unread=1.5, sku=f's{n}é', sizes=[i, None][:n % 3]) for i in range(n % 4)]
    return dict(id=2**63 + n, side=['Buy', 'Sell'][n % 2], unread='x', price=None if n % 3 == 0 else decimal.Decimal(n) / 4,
        exact=decimal.Decimal(-n * 10**20) / 1000, paid=n % 2 == 0, items=items, tags=[('a', n), ('b', None)][:n % 3],
        place=None if n % 7 == 0 else dict(x=n, y=0.5), raw=bytes([n % 256, 255]), PlacedAt=n * 1000)
item = pa.struct(dict(unread=pa.float64(), sku=pa.string(), sizes=pa.list_(pa.int16())))
table = pa.Table.from_pylist([order(n) for n in range(3000)], pa.schema(dict(
    id=pa.uint64(), side=pa.string(), unread=pa.string(), price=pa.decimal128(9, 2), exact=pa.decimal128(30, 3), paid=pa.bool_(),
    items=pa.list_(item), tags=pa.map_(pa.string(), pa.int64()), place=pa.struct(dict(x=pa.float32(), y=pa.float32())),
    raw=pa.binary(), PlacedAt=pa.timestamp('ms', 'UTC'))))
";

fn order(n: u32) -> Order {
    let take = (n % 3) as usize;
    let item = |i| Item { sku: format!("s{n}é"), sizes: [Some(i as u8), None][..take].into() };
    Order {
        id: (1 << 63) + u64::from(n),
        side: if n.is_multiple_of(2) { Side::Buy } else { Side::Sell },
        price: (take > 0).then_some(f64::from(n) / 4.0),
        exact: format!("{}.000", -i128::from(n) * 10i128.pow(17)),
        paid: n.is_multiple_of(2),
        items: (!n.is_multiple_of(5)).then(|| (0..n % 4).map(item).collect()),
        tags: [("a".into(), Some(n as i32)), ("b".into(), None)].into_iter().take(take).collect(),
        place: (!n.is_multiple_of(7)).then_some((n as f32, 0.5)),
        raw: vec![n as u8, 255],
        placed_at: IsoTime::from_millis(i64::from(n) * 1000).unwrap(),
    }
}

#[test]
fn nested_records_are_the_same_from_every_writer_codec_and_encoding() {
    let script = "
for codec in ['none', 'snappy', 'gzip', 'brotli', 'lz4', 'zstd']:
    pq.write_table(table, f'arrow-{codec}', compression=codec, row_group_size=1100)
    duckdb.from_arrow(table).write_parquet(f'duck-{codec}', compression=codec.replace('none', 'uncompressed'))
duckdb.from_arrow(table).query('orders', \"copy orders to 'duck-v2' (format parquet, parquet_version v2)\")
pq.write_table(table, 'small-pages', data_page_version='2.0', data_page_size=64, write_batch_size=7, write_page_checksum=True)
pq.write_table(table, 'full-dictionaries', dictionary_pagesize_limit=100, data_page_size=500, write_batch_size=50)
pq.write_table(table, 'as-spark', flavor='spark', use_compliant_nested_type=False, store_decimal_as_integer=True)
pq.write_table(table, 'deltas', use_dictionary=False, column_encoding=dict(id='DELTA_BINARY_PACKED', side='DELTA_BYTE_ARRAY', raw='DELTA_LENGTH_BYTE_ARRAY'))
";
    let folder = written_by(&format!("{ORDERS}{script}"));
    let (files, expected) = (crate::support::parts(&folder), debugged((0..3000).map(order)));
    assert_eq!(files.len(), 17);
    for file in files {
        let found = read::<Order>(&file);
        assert!(found == expected, "{file:?}: {:?}", found.iter().zip(&expected).find(|(a, b)| a != b));
    }
}

#[derive(Clone, Copy, Debug)]
struct Bogota;

impl TimeRules for Bogota {
    const ZONE: Option<&str> = Some("COT5");
}

#[test]
fn a_timestamp_in_any_unit_is_a_time_a_number_of_milliseconds_or_text() {
    let folder = written_by(
        "
def write(name, value, kind, **options):
    pq.write_table(pa.table({column: pa.array([value], kind) for column in 'abcd'}), name, **options)
write('ms', -1500, pa.timestamp('ms', 'UTC'))
write('us', -1500_001, pa.timestamp('us', 'UTC'))
write('ns', -1500_000_001, pa.timestamp('ns', 'UTC'))
write('int96', -1500_000_001, pa.timestamp('ns'), use_deprecated_int96_timestamps=True)
write('local', 1000, pa.timestamp('ms'))
write('date', 2, pa.date32())
",
    );
    let row = |name| {
        let text = read::<(IsoTime, Time<Bogota>, Timestamp, String)>(folder.path().join(name)).remove(0);
        let parts =
            text.split(['(', ',', '"']).map(str::trim).filter(|part| part.contains(|c: char| c.is_ascii_digit()));
        Vec::from_iter(parts.filter(|part| !part.contains("Phantom"))).join(" ")
    };
    let at = |time: &str, millis: i64| format!("1969-12-31T{time} 1969-12-31T{time} {millis} 1969-12-31T{time}");
    assert_eq!(row("ms"), at("23:59:58.5Z", -1500));
    assert_eq!(row("us"), at("23:59:58.499999Z", -1501));
    assert_eq!([row("ns"), row("int96")], [(); 2].map(|()| at("23:59:58.499999999Z", -1501)));
    assert_eq!(row("local"), "1970-01-01T00:00:01Z 1970-01-01T05:00:01Z 1000 1970-01-01T00:00:01");
    assert_eq!(row("date"), "1970-01-03T00:00:00Z 1970-01-03T05:00:00Z 172800000 1970-01-03");
}

#[test]
fn any_column_can_be_read_with_no_struct() {
    let folder = written_by(
        r#"
duckdb.sql("""copy (select 1.25::decimal(4, 2) d, '00112233-4455-6677-8899-aabbccddeeff'::uuid u, time '04:05:06.5' t,
    '{"a": [1]}'::json j, [[1], [], null] l, {'x': null::int} s, map {1: 'one'} m, 200::utinyint b) to 'duck' (format parquet)""")
pq.write_table(pa.table(dict(h=pa.array([1.5], pa.float32()).cast(pa.float16()), n=pa.nulls(1))), 'arrow')
"#,
    );
    #[derive(Debug, Deserialize)]
    struct Loose {
        m: BTreeMap<u8, String>,
        j: BTreeMap<String, Vec<u8>>,
        l: serde_json::Value,
        s: serde_json::Value,
        u: String,
        t: String,
        d: serde_json::Value,
        b: u8,
    }
    let expected = r#"Loose { m: {1: "one"}, j: {"a": [1]}, l: Array [Array [Number(1)], Array [], Null], s: Object {"x": Null}, u: "00112233-4455-6677-8899-aabbccddeeff", t: "04:05:06.5", d: Number(1.25), b: 200 }"#;
    assert_eq!(read::<Loose>(folder.path().join("duck")), [expected]);
    assert_eq!(read::<serde_json::Value>(folder.path().join("arrow")), [r#"Object {"h": Number(1.5), "n": Null}"#]);
}

#[derive(Debug, Deserialize)]
struct Visit {
    id: u8,
    day: String,
    city: Option<String>,
    #[serde(default)]
    visits: u8,
}

#[test]
fn folders_fill_the_fields_that_have_no_column() {
    let folder = written_by(
        r#"duckdb.sql("""copy (from (values (1, date '2025-03-01', 'São Paulo/SP'), (2, date '2025-03-02', null)) t(id, day, city))
    to '.' (format parquet, partition_by (day, city))""")"#,
    );
    let expected = [
        r#"Visit { id: 1, day: "2025-03-01", city: Some("São Paulo/SP"), visits: 0 }"#,
        r#"Visit { id: 2, day: "2025-03-02", city: None, visits: 0 }"#,
    ];
    assert_eq!(read::<Visit>(&folder), expected);
}

#[test]
fn a_column_that_is_missing_or_does_not_fit_stops_the_job_and_a_value_is_a_bad_record() {
    let folder = written_by(
        "
pq.write_table(pa.table(dict(id=['1'], day=['a'])), 'text')
pq.write_table(pa.table(dict(id=[[1]], day=['a'])), 'list')
pq.write_table(pa.table(dict(id=[1], night=['a'])), 'lacking')
pq.write_table(pa.table(dict(id=[1, 300, None, 4], day=list('abcd'), visits=[None, 1, 1, 2])), 'values', row_group_size=2)
",
    );
    let refused = |name| refusal::<Visit>(folder.path().join(name));
    assert_says(refused("text"), "text: the column `id` is STRING, which does not fit `u8`");
    assert_says(refused("list"), "list: the column `id` is LIST, which does not fit `u8`");
    assert_says(
        refused("lacking"),
        "lacking: it has no column `day` for the field of type `String`; it has id, night; make the field an `Option`",
    );

    let Outcome { records, bad, log } = try_read(files::parquet::<Visit>(folder.path().join("values"))).unwrap();
    let good =
        [r#"Visit { id: 1, day: "a", city: None, visits: 0 }"#, r#"Visit { id: 4, day: "d", city: None, visits: 2 }"#];
    assert_eq!((records, bad.len()), (good.map(String::from).into(), 2));
    assert_says(&bad[0], "values, row 2: the column `id` of INT64, read as `u8`: invalid value: integer `300`");
    assert_says(&bad[1], "values, row 3: the column `id` of INT64, read as `u8`: it is null");
    assert_eq!(bad[0].bytes, br#"{"day":"b","id":300,"visits":1}"#);
    assert_eq!(log.matches("it has no column `city` for the field of type `Option<String>`").count(), 1, "{log}");
}

#[test]
fn only_the_columns_of_the_type_are_read() {
    let folder = written_by(
        "
pq.write_table(pa.table(dict(id=range(100), other=range(100), name=[f'n{n % 7}' for n in range(100)])), 'file')
chunk = pq.read_metadata('file').row_group(0).column(1)
with open('file', 'r+b') as file:
    file.seek(chunk.dictionary_page_offset)
    file.write(b'\\xff' * chunk.total_compressed_size)
",
    );
    assert_eq!(read::<Tick>(&folder), debugged((0..100).map(Tick::new)));
    assert_says(refusal::<serde_json::Value>(&folder), "the column `other` of row group 0 is damaged");
}

#[test]
fn row_groups_that_overlap_in_time_have_no_late_record_and_sorted_ones_have_none_either() {
    let folder = written_by(
        "
pq.write_table(pa.table(dict(id=list(range(2000)) * 70, name=['n'] * 140_000)), 'overlapping', row_group_size=2000)
pq.write_table(pa.table(dict(id=sorted(list(range(2000)) * 70), name=['n'] * 140_000)), 'sorted', row_group_size=50_000)
",
    );
    let file = |name| files::parquet::<Tick>(folder.path().join(name));
    for (input, workers) in [(file("overlapping"), 1), (file("overlapping"), 3), (file("sorted").sorted_by_time(), 3)] {
        let counts = Collected::new();
        let job = stream!({
            source(input.watermarks(|tick| i64::from(tick.id), monotonous()))
                .key_by(|tick| &tick.name)
                .window(tumbling(millis(100)))
                .aggregate(count())
                .map(|result| result.value)
                .sink(collect(&counts));
        });
        job.run(&plain().with_parallelism(workers)).unwrap();
        assert_eq!(counts.take(), [7000; 20]);
    }
}
