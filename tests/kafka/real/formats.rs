//! The bytes of Avro and Protobuf, against those of their Java libraries.

use super::java::JavaProgram;
use crate::registry::StandIn;
use crate::schemas::{fill, framed, read_topic, try_read};
use crate::services::kafka::Kafka;
use crate::services::{assert_says, plain};
use millstream::formats::{Avro, Bytes, Encoder, Protobuf, ToAvro, ToProtobuf};
use millstream::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::LazyLock;

static JAVA: LazyLock<JavaProgram> = LazyLock::new(|| JavaProgram::start("Formats", ""));

const ORDER: &str = r#"{"type": "record", "name": "Order", "namespace": "shop", "fields": [
    {"name": "product", "type": "string", "aliases": ["item"]},
    {"name": "cents", "type": "long"},
    {"name": "time", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    {"name": "note", "type": ["null", "string"], "default": null},
    {"name": "weights", "type": {"type": "array", "items": "double"}, "default": [1.5]},
    {"name": "tags", "type": {"type": "map", "values": "int"}, "default": {}},
    {"name": "size", "type": {"type": "enum", "name": "Size", "symbols": ["Small", "Other"], "default": "Other"}}]}"#;

const OLD_ORDER: &str = r#"{"type": "record", "name": "Order", "namespace": "shop", "fields": [
    {"name": "size", "type": {"type": "enum", "name": "Size", "symbols": ["Huge", "Small"]}},
    {"name": "gone", "type": {"type": "array", "items": "string"}},
    {"name": "note", "type": "string"},
    {"name": "cents", "type": ["null", "int"]},
    {"name": "time", "type": "long"},
    {"name": "item", "type": "string"}]}"#;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    product: String,
    cents: i64,
    time: i64,
    note: Option<String>,
    weights: Vec<f64>,
    tags: BTreeMap<String, i32>,
    size: Size,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Size {
    Small,
    Other,
}

/// It comes with its form in Avro's JSON encoding, which names the branch of a union.
fn order(number: i64) -> (Order, Value) {
    let order = Order {
        product: format!("чай {number}"),
        cents: -number << 33,
        time: 1_900_000_000_000 + number,
        note: (number % 2 == 0).then(|| "gift".into()),
        weights: vec![0.25; number as usize % 3],
        tags: [("a".into(), i32::MIN)].into(),
        size: Size::Small,
    };
    let mut encoded = json!(order);
    encoded["note"] = order.note.as_ref().map_or(Value::Null, |note| json!({"string": note}));
    (order, encoded)
}

fn written<T: Clone + Send + Sync + 'static>(record: T, encoder: impl Encoder<T>) -> (Kafka, Vec<u8>) {
    let kafka = Kafka::with(&[("t", 1)]);
    let job = stream!({
        source(iter([record])).sink(kafka.cluster().write("t", encoder));
    });
    job.run(&plain()).unwrap();
    let bytes = read_topic(&kafka, "t", Bytes).unwrap().0.remove(0);
    (kafka, bytes)
}

#[test]
fn avro_messages_have_the_bytes_of_java() {
    let (registry, (order, encoded)) = (StandIn::start(), order(2));
    let datum: Vec<u8> = JAVA.ask(json!(["avro", ORDER, encoded]));
    let (kafka, bytes) = written(order.clone(), ToAvro::new(&registry.client(), ORDER));
    assert_eq!(bytes, [&[0], &StandIn::NEW_ID[..], &datum].concat());
    let (path, posted) = registry.state().posts.remove(0);
    assert_eq!((&*path, &posted["schema"]), ("/subjects/t-value/versions", &json!(ORDER)));
    registry.add("/schemas/ids/258", posted);
    assert_eq!(read_topic(&kafka, "t", Avro::new(&registry.client())).unwrap(), (vec![order.clone()], vec![]));
    let (kafka, bytes) = written(order.clone(), ToAvro::bare(ORDER));
    assert_eq!((bytes, read_topic(&kafka, "t", Avro::bare(ORDER)).unwrap().0), (datum, vec![order]));
}

#[test]
fn schemas_are_resolved_as_java_resolves_them() {
    let (kafka, registry) = (Kafka::with(&[("t", 1), ("u", 1)]), StandIn::start());
    let old = |cents| -> Vec<u8> {
        JAVA.ask(json!(["avro", OLD_ORDER, {"size": "Huge", "gone": ["x"], "note": "n", "cents": cents, "time": 5, "item": "tea"}]))
    };
    let (datum, without_cents) = (old(json!({"int": 7})), old(Value::Null));
    let expected: Order = JAVA.ask(json!(["resolve", OLD_ORDER, datum, ORDER]));
    registry.add("/schemas/ids/1", json!({"schema": OLD_ORDER}));
    fill(&kafka, "t", vec![framed(1, &datum), framed(1, &without_cents)]);
    let (records, bad) = read_topic(&kafka, "t", Avro::<Order>::new(&registry.client()).reader_schema(ORDER)).unwrap();
    assert_eq!(records, [expected]);
    assert_says(&bad[0], "field `cents`: the writer's null cannot be read as long");

    // The two branches have one shape, and the writer's schema takes one of them from another subject.
    #[derive(Debug, PartialEq, Deserialize)]
    enum Event {
        Opened { id: i64 },
        Closed { id: i64 },
    }
    let event = |name| json!({"type": "record", "name": name, "fields": [{"name": "id", "type": "long"}]});
    let datum: Vec<u8> =
        JAVA.ask(json!(["avro", json!([event("Closed"), event("Opened")]).to_string(), {"Closed": {"id": 3}}]));
    let references = json!([{"name": "Closed", "subject": "closed", "version": 4}]);
    registry.add(
        "/schemas/ids/2",
        json!({"schema": json!(["Closed", event("Opened")]).to_string(), "references": references}),
    );
    registry.add("/subjects/closed/versions/4", json!({"schema": event("Closed").to_string()}));
    fill(&kafka, "u", vec![framed(2, &datum)]);
    let format = Avro::new(&registry.client()).reader_schema(&json!([event("Opened"), event("Closed")]).to_string());
    assert_eq!(read_topic(&kafka, "u", format).unwrap(), (vec![Event::Closed { id: 3 }], vec![]));
}

#[test]
fn container_files_pass_between_java_and_millstream() {
    let folder = tempfile::tempdir().unwrap();
    let (orders, encoded): (Vec<Order>, Vec<Value>) = (0..3000).map(order).unzip();
    for codec in ["null", "deflate", "snappy", "zstandard", "bzip2"] {
        let file = folder.path().join(codec);
        JAVA.ask::<()>(json!(["write-file", ORDER, encoded[..200], codec, file]));
        match try_read(files::avro::<Order>(&file)) {
            Err(error) if codec == "bzip2" => assert_says(error, "its codec is \"bzip2\""),
            read => assert_eq!(read.unwrap(), (orders[..200].to_vec(), vec![]), "{codec}"),
        }
    }
    let (output, input) = (folder.path().join("out"), orders.clone());
    let job = stream!({
        source(iter(input)).sink(files::avro_dir(&output, ORDER));
    });
    job.run(&plain().with_parallelism(1)).unwrap();
    let part = std::fs::read_dir(&output).unwrap().map(|entry| entry.unwrap().path()).find(|path| path.is_file());
    assert_eq!(JAVA.ask::<Vec<Order>>(json!(["read-file", ORDER, part])), orders);
}

#[test]
fn protobuf_messages_have_the_bytes_of_java() {
    #[derive(Clone, PartialEq, prost::Message)]
    struct Reading {
        #[prost(string, tag = "1")]
        sensor: String,
        #[prost(sint64, repeated, tag = "2")]
        values: Vec<i64>,
    }
    const PROTO: &str = r#"syntax = "proto3"; message Reading { string sensor = 1; repeated sint64 values = 2; }"#;
    const DESCRIPTOR: &str = r#"syntax: "proto3" message_type { name: "Reading"
        field { name: "sensor" number: 1 type: TYPE_STRING label: LABEL_OPTIONAL }
        field { name: "values" number: 2 type: TYPE_SINT64 label: LABEL_REPEATED } }"#;
    let (registry, reading) = (StandIn::start(), Reading { sensor: "a".into(), values: vec![-1, 300] });
    let data: Vec<u8> = JAVA.ask(json!(["protobuf", DESCRIPTOR, r#"sensor: "a" values: [-1, 300]"#]));
    assert_eq!(written(reading.clone(), ToProtobuf::bare()).1, data);
    for (indexes, prefix) in [(vec![0], &[0][..]), (vec![1, 0], &[4, 2, 0])] {
        let encoder = ToProtobuf::new(&registry.client(), PROTO).subject("readings").message_indexes(indexes.clone());
        let (kafka, bytes) = written(reading.clone(), encoder);
        assert_eq!(bytes, [&[0], &StandIn::NEW_ID[..], prefix, &data].concat());
        let (path, posted) = registry.state().posts.remove(0);
        assert_eq!(
            (&*path, &posted),
            ("/subjects/readings/versions", &json!({"schema": PROTO, "schemaType": "PROTOBUF"}))
        );
        registry.add("/schemas/ids/258", posted);
        let read = |indexes| {
            read_topic(&kafka, "t", Protobuf::<Reading>::new(&registry.client()).message_indexes(indexes)).unwrap()
        };
        assert_eq!(read(indexes).0, std::slice::from_ref(&reading));
        assert_says(&read(vec![2]).1[0], "and `message_indexes` is [2]");
    }
}
