//! The envelope in which Debezium sends a changed row.

use millstream_core::Timestamp;
use millstream_core::change::Change;
use serde::{Deserialize, Serialize};

/// A changed row in Debezium's JSON form. It is read with or without the `schema` and `payload` around it, and is
/// written without. A message is a bad record unless it is an insert, an update, a delete or a row of a snapshot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Fields<V>", into = "Fields<V>", bound(serialize = "V: Clone + Serialize"))]
pub struct Envelope<V> {
    rows: Rows<V>,
    time: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
enum Rows<V> {
    Created(V),
    /// The old row is there only if the database logs it.
    Updated(Option<V>, V),
    Deleted(V),
}

impl<V> Envelope<V> {
    /// The envelope of a change with this timestamp.
    pub fn new<K>(change: Change<K, V>, time: Timestamp) -> Envelope<V> {
        let rows = match change {
            Change::Insert { new, .. } => Rows::Created(new),
            Change::Update { old, new, .. } => Rows::Updated(Some(old), new),
            Change::Delete { old, .. } => Rows::Deleted(old),
        };
        Envelope { rows, time }
    }

    /// When the database made the change, or else when Debezium read it.
    pub fn time(&self) -> Timestamp {
        self.time
    }

    /// The key, with the new row unless it was deleted, as `to_table` takes them.
    pub fn into_upsert<K>(self, key_of: impl FnOnce(&V) -> K) -> (K, Option<V>) {
        match self.rows {
            Rows::Created(new) | Rows::Updated(_, new) => (key_of(&new), Some(new)),
            Rows::Deleted(old) => (key_of(&old), None),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Fields<V> {
    before: Option<V>,
    after: Option<V>,
    source: Option<Origin>,
    op: Option<String>,
    ts_ms: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<Box<Fields<V>>>,
}

#[derive(Serialize, Deserialize)]
struct Origin {
    ts_ms: Option<Timestamp>,
}

impl<V> TryFrom<Fields<V>> for Envelope<V> {
    type Error = String;

    fn try_from(mut fields: Fields<V>) -> Result<Envelope<V>, String> {
        let Fields { before, after, source, op, ts_ms, .. } = fields.payload.take().map_or(fields, |payload| *payload);
        let rows = match (op.as_deref().ok_or("the envelope has no `op`")?, before, after) {
            ("c" | "r", _, Some(new)) => Rows::Created(new),
            ("u", old, Some(new)) => Rows::Updated(old, new),
            ("d", Some(old), _) => Rows::Deleted(old),
            (op @ ("c" | "r" | "u" | "d"), ..) => {
                return Err(format!("the envelope of the operation `{op}` lacks its row"));
            }
            (op, ..) => return Err(format!("the operation {op:?} is not the change of one row")),
        };
        let time = source.and_then(|source| source.ts_ms).or(ts_ms).ok_or("the envelope has no `ts_ms`")?;
        Ok(Envelope { rows, time })
    }
}

impl<V> From<Envelope<V>> for Fields<V> {
    fn from(Envelope { rows, time }: Envelope<V>) -> Fields<V> {
        let (op, before, after) = match rows {
            Rows::Created(new) => ("c", None, Some(new)),
            Rows::Updated(old, new) => ("u", old, Some(new)),
            Rows::Deleted(old) => ("d", Some(old), None),
        };
        let (source, op) = (Some(Origin { ts_ms: Some(time) }), Some(op.into()));
        Fields { before, after, source, op, ts_ms: Some(time), payload: None }
    }
}

#[test]
fn an_envelope_is_read_with_or_without_its_schema_and_others_are_refused() {
    let read = |text: &str| serde_json::from_str::<Envelope<(u8, char)>>(text).map_err(|error| error.to_string());
    let bare = r#"{"before":[1,"a"],"after":null,"source":{"ts_ms":5},"op":"d","ts_ms":5}"#;
    let deleted = Envelope::new(Change::Delete { key: 1, old: (1, 'a') }, 5);
    assert_eq!(serde_json::to_string(&deleted).unwrap(), bare);
    assert_eq!(read(&format!(r#"{{"schema":{{"type":"struct"}},"payload":{bare}}}"#)), Ok(deleted));
    let updated = read(r#"{"after":[1,"b"],"source":{"ts_ms":7,"lsn":1},"op":"u","ts_ms":9}"#).unwrap();
    assert_eq!((updated.time(), updated.into_upsert(|row| row.0)), (7, (1, Some((1, 'b')))));
    assert!(read(r#"{"op":"t","ts_ms":1}"#).unwrap_err().contains("not the change of one row"));
    assert!(read(r#"{"op":"c","ts_ms":1}"#).unwrap_err().contains("lacks its row"));
}
