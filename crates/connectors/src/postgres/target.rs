//! The tables of a sink as the server describes them, and the statement that writes rows.
//!
//! Every name and type in a statement is text that the server itself has quoted. Rows are a parameter.

use super::Names;
use super::nested_bytes::Shape;
use super::session::Session;
use crate::service::retry::{Failure, Outcome};
use tokio_postgres::types::Type;

/// The advisory lock under which tables are made: `CREATE TABLE IF NOT EXISTS` fails if two run at once.
const CREATION_LOCK: i64 = i64::from_be_bytes(*b"millstrm");

const PROGRESS_COLUMNS: &str = "sink bigint, writer bigint, generation bigint NOT NULL, batch bigint NOT NULL, \
                                PRIMARY KEY (sink, writer)";
const DEAD_LETTER_COLUMNS: &str = "refused_at timestamptz NOT NULL DEFAULT now(), target text NOT NULL, \
                                   record text NOT NULL, sqlstate text NOT NULL, cause text NOT NULL";

struct Column {
    name: String,
    quoted: String,
    kind: String,
    /// It is `NOT NULL`, and has no default.
    is_required: bool,
}

pub struct Target {
    pub table: String,
    pub progress: String,
    pub dead_letters: Option<String>,
    /// The rows that have gone there in the open transaction.
    pub refused: std::cell::Cell<u64>,
    columns: Vec<Column>,
    nested_bytes: Option<Shape>,
    key: Option<Vec<String>>,
}

impl Target {
    /// Looks the table up, and makes the sink's own tables if they are missing.
    pub fn find(session: &Session, names: &Names) -> Outcome<Target> {
        let (table, exists) = resolve(session, &names.table)?;
        if !exists {
            return Err(Failure::Permanent(format!("there is no table {table}; create it first")));
        }
        let columns = session.query(
            "SELECT attname::text, quote_ident(attname), format_type(atttypid, atttypmod), \
             attnotnull AND NOT atthasdef AND attidentity = '' AND typdefault IS NULL \
             FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid \
             WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
            &[(&table, Type::TEXT)],
        )?;
        let columns = columns.iter().map(|row| Column {
            name: row.get(0),
            quoted: row.get(1),
            kind: row.get(2),
            is_required: row.get(3),
        });
        let dead_letters = names.dead_letters.as_ref().map(|name| ensure(session, name, DEAD_LETTER_COLUMNS));
        let target = Target {
            nested_bytes: Shape::of_table(session, &table)?,
            table,
            progress: ensure(session, &names.progress, PROGRESS_COLUMNS)?,
            dead_letters: dead_letters.transpose()?,
            refused: Default::default(),
            columns: columns.collect(),
            key: names.key.clone(),
        };
        if let Some(key) = &target.key {
            if key.is_empty() {
                return Err(Failure::Permanent("`upsert` needs at least one column".into()));
            }
            // Planning it finds a key that has no unique index.
            let statement = target.statement(key).map_err(Failure::Permanent)?;
            session.query(&format!("EXPLAIN {statement}"), &[(&"[]", Type::TEXT)])?;
        }
        Ok(target)
    }

    /// Whether a later row may replace an earlier one.
    pub fn is_ordered(&self) -> bool {
        self.key.is_some()
    }

    /// The JSON array that a statement takes.
    pub fn parameter(&self, rows: &[&str]) -> String {
        let Some(shape) = &self.nested_bytes else { return format!("[{}]", rows.join(",")) };
        format!("[{}]", Vec::from_iter(rows.iter().map(|row| shape.with_hex(row))).join(","))
    }

    /// Writes the JSON array `$1`, whose objects all have just these fields. Other columns get their defaults.
    pub fn statement(&self, fields: &[String]) -> Result<String, String> {
        if fields.is_empty() {
            return Err("the record has no fields".into());
        }
        let columns = fields.iter().map(|field| self.column(field)).collect::<Result<Vec<_>, _>>()?;
        let (rows, inputs) = rows_of_parameter(&columns);
        let names = list(columns.iter().map(|column| &column.quoted));
        let (table, values) = (&self.table, list(&inputs));
        let Some(key) = &self.key else {
            return Ok(format!("INSERT INTO {table} ({names}) SELECT {values} FROM ({rows}) AS given"));
        };

        let place_of = |name| {
            fields.iter().position(|field| field == name).ok_or(format!("the record lacks the key's field `{name}`"))
        };
        let places = key.iter().map(place_of).collect::<Result<Vec<_>, _>>()?;
        let others = columns.iter().filter(|column| !key.contains(&column.name));
        let action = match list(others.map(|Column { quoted, .. }| format!("{quoted} = EXCLUDED.{quoted}"))) {
            updates if updates.is_empty() => "NOTHING".into(),
            updates => format!("UPDATE SET {updates}"),
        };
        // The server checks `NOT NULL` before it looks for a conflict, so absent values are taken from the stored row.
        let is_same = |&place: &usize| format!("stored.{} = ranked.{}", columns[place].quoted, inputs[place]);
        let has_key = Vec::from_iter(places.iter().map(is_same)).join(" AND ");
        let absent = self.columns.iter().filter(|column| column.is_required && !fields.contains(&column.name));
        let (names, values) = absent.fold((names, values), |(names, values), Column { quoted, .. }| {
            let stored = format!("SELECT stored.{quoted} FROM {table} AS stored WHERE {has_key} LIMIT 1");
            (format!("{names}, {quoted}"), format!("{values}, ({stored})"))
        });
        // One statement cannot update a row twice, so only the last record of each key is kept. Nulls never conflict.
        Ok(format!(
            "INSERT INTO {table} ({names}) SELECT {values} \
             FROM (SELECT *, row_number() OVER (PARTITION BY {parts} ORDER BY place DESC) AS age \
             FROM ({rows}) AS given) AS ranked WHERE age = 1 OR num_nulls({parts}) > 0 \
             ON CONFLICT ({}) DO {action}",
            list(places.iter().map(|&place| &columns[place].quoted)),
            parts = list(places.iter().map(|&place| &inputs[place])),
        ))
    }

    /// Deletes the rows whose keys are in the JSON array `$1`.
    pub fn deletion(&self) -> Result<String, String> {
        let columns = self.key.iter().flatten().map(|field| self.column(field)).collect::<Result<Vec<_>, _>>()?;
        let (rows, inputs) = rows_of_parameter(&columns);
        let is_same =
            columns.iter().zip(inputs).map(|(column, input)| format!("stored.{} = gone.{input}", column.quoted));
        let has_key = Vec::from_iter(is_same).join(" AND ");
        Ok(format!("DELETE FROM {} AS stored USING ({rows}) AS gone WHERE {has_key}", self.table))
    }

    fn column(&self, field: &str) -> Result<&Column, String> {
        self.columns.iter().find(|column| column.name == field).ok_or_else(|| {
            let known = list(self.columns.iter().map(|column| &column.name));
            format!("the table has no column {:?}; its columns are {known}", super::row::excerpt(field))
        })
    }
}

/// A query for the objects of the JSON array `$1`, and the names that these columns have in it.
fn rows_of_parameter(columns: &[&Column]) -> (String, Vec<String>) {
    // The input's columns are renamed by position, so that none can clash with a name that is used here.
    let inputs = Vec::from_iter((0..columns.len()).map(|index| format!("c{index}")));
    let read_as = |column: &Column| if column.kind == "bytea" { "json".into() } else { column.kind.clone() };
    let definitions = list(columns.iter().map(|column| format!("{} {}", column.quoted, read_as(column))));
    let value = |(column, input): (&&Column, &String)| match column.kind.as_str() {
        "bytea" => format!("{} AS {input}", bytes_of(input)),
        _ => input.clone(),
    };
    let rows = format!(
        "SELECT {}, place FROM ROWS FROM (json_to_recordset($1::json) AS ({definitions})) \
             WITH ORDINALITY AS input ({}, place)",
        list(columns.iter().zip(&inputs).map(value)),
        list(&inputs),
    );
    (rows, inputs)
}

fn list(parts: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(parts.into_iter().map(|part| part.to_string())).join(", ")
}

/// Bytes come as an array of numbers, or as text, and `bytea` would store the JSON of either.
fn bytes_of(input: &str) -> String {
    format!(
        "CASE json_typeof({input}) WHEN 'array' THEN (SELECT decode(coalesce(string_agg(\
         CASE WHEN byte::int BETWEEN 0 AND 255 THEN lpad(to_hex(byte::int), 2, '0') ELSE '?' END, '' ORDER BY n), ''), \
         'hex') FROM json_array_elements_text({input}) WITH ORDINALITY AS bytes (byte, n)) \
         ELSE convert_to({input} #>> '{{}}', 'UTF8') END"
    )
}

/// A table's name with each part quoted, and whether it exists.
pub fn resolve(session: &Session, name: &str) -> Outcome<(String, bool)> {
    let row = session.query_one(
        "SELECT name, to_regclass(name) IS NOT NULL FROM (SELECT string_agg(quote_ident(part), '.' ORDER BY n) AS name \
         FROM unnest(parse_ident($1)) WITH ORDINALITY AS parts (part, n)) AS quoted",
        &[(&name, Type::TEXT)],
    )?;
    Ok((row.get(0), row.get(1)))
}

/// It needs no right to create tables if this one exists.
fn ensure(session: &Session, name: &str, columns: &str) -> Outcome<String> {
    let (table, exists) = resolve(session, name)?;
    if !exists {
        session.run(&format!(
            "BEGIN; SELECT pg_advisory_xact_lock({CREATION_LOCK}); CREATE TABLE IF NOT EXISTS {table} ({columns}); COMMIT"
        ))?;
    }
    Ok(table)
}
