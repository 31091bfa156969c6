//! Bytes for a `bytea` within a domain, an array or a composite type.
//!
//! serde gives bytes as an array of numbers, and the server would store the text of that array. So such arrays are
//! rewritten in `bytea`'s hex format before they are sent. The rows in a checkpoint stay as they are.

use super::session::Session;
use crate::service::retry::Outcome;
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::collections::BTreeMap;
use tokio_postgres::types::{Oid, Type};

/// What each type within the table `$1` is made of: a field with its name, the element of an array, or a domain's base.
const PARTS: &str = "WITH RECURSIVE parts (whole, is_element, field, part) AS (\
    SELECT 0::oid, false, attname::text, atttypid FROM pg_attribute \
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND atttypid <> 'bytea'::regtype \
    UNION SELECT parts.part, inner_part.* FROM parts JOIN pg_type ON oid = parts.part, LATERAL (\
    SELECT false, attname::text, atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 \
    UNION ALL SELECT true, NULL, typelem WHERE typcategory = 'A' AND typtype <> 'd' \
    UNION ALL SELECT false, NULL, typbasetype WHERE typtype = 'd') AS inner_part) \
    SELECT * FROM parts WHERE part <> 0";
/// It stands for the table itself among the parts.
const TABLE: Oid = 0;

/// The server refuses it, and so the row.
const NOT_BYTES: &str = r#""\\x?""#;

struct Part {
    whole: Oid,
    is_element: bool,
    field: Option<String>,
    part: Oid,
}

/// Where a type has `bytea`.
pub enum Shape {
    Bytes,
    Array(Box<Shape>),
    Fields(BTreeMap<String, Shape>),
}

impl Shape {
    /// That of a row of `table`, without the columns that are plain `bytea`. It is none if that leaves nothing.
    pub fn of_table(session: &Session, table: &String) -> Outcome<Option<Shape>> {
        let rows = session.query(PARTS, &[(table, Type::TEXT)])?;
        let parts = rows.iter().map(|row| Part {
            whole: row.get(0),
            is_element: row.get(1),
            field: row.get(2),
            part: row.get(3),
        });
        Ok(Shape::of(TABLE, &Vec::from_iter(parts)))
    }

    // The server lets no type contain itself.
    fn of(kind: Oid, parts: &[Part]) -> Option<Shape> {
        let mut fields = BTreeMap::new();
        for Part { is_element, field, part, .. } in parts.iter().filter(|part| part.whole == kind) {
            let shape = if *part == Type::BYTEA.oid() { Some(Shape::Bytes) } else { Shape::of(*part, parts) };
            match field {
                Some(name) => fields.extend(shape.map(|shape| (name.clone(), shape))),
                None if *is_element => return shape.map(|shape| Shape::Array(shape.into())),
                None => return shape,
            }
        }
        (!fields.is_empty()).then_some(Shape::Fields(fields))
    }

    /// Text and nulls are left for the server to read.
    pub fn with_hex<'a>(&self, json: &'a str) -> Cow<'a, str> {
        if json.starts_with('"') || json == "null" {
            return json.into();
        }
        let rewritten = match self {
            Shape::Bytes => Ok(serde_json::from_str::<Vec<u8>>(json).map_or(NOT_BYTES.into(), |bytes| {
                format!(r#""\\x{}""#, String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))))
            })),
            Shape::Array(element) => serde_json::from_str::<Vec<&RawValue>>(json).map(|items| {
                let shape_of = |item| if element.is_further_dimension(item) { self } else { element };
                let items = items.iter().map(|item| shape_of(item.get()).with_hex(item.get()));
                format!("[{}]", Vec::from_iter(items).join(","))
            }),
            Shape::Fields(fields) => serde_json::from_str::<BTreeMap<String, &RawValue>>(json).map(|members| {
                let members = members.into_iter().map(|(name, value)| {
                    let value = fields.get(&name).map_or(value.get().into(), |shape| shape.with_hex(value.get()));
                    format!("{}:{value}", serde_json::Value::from(name))
                });
                format!("{{{}}}", Vec::from_iter(members).join(","))
            }),
        };
        rewritten.map_or(json.into(), Cow::Owned)
    }

    /// Whether an item of an array of this shape is itself a row of such items.
    fn is_further_dimension(&self, item: &str) -> bool {
        match (self, item.as_bytes()) {
            (Shape::Bytes, [b'[', first, ..]) => matches!(first, b'[' | b'"' | b'n'),
            (Shape::Fields(_), [b'[', ..]) => true,
            _ => false,
        }
    }
}
