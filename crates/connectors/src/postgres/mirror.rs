//! The sink that applies a table's inserts, updates and deletes. One item of a batch is one timestamp, so a batch never
//! ends within one.
//!
//! An item has a line for each change: the key as a JSON object, a tab, and the row unless it is deleted. An empty line
//! deletes all rows. Checkpoints hold items in this form.

use super::insert::insert;
use super::session::Session;
use super::target::Target;
use super::writer::TableWriter;
use super::{Table, row};
use crate::permanent;
use crate::service::retry::{Failure, Outcome};
use crate::service::writer::{Batch, BatchWriter, recover};
use millstream_core::Result;
use millstream_core::change::Transaction;
use millstream_core::plan::{Guarantee, SinkProperties};
use millstream_io::sink::Sink;
use millstream_runtime::StageContext;
use serde::Serialize;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use tokio_postgres::types::Type;

const KEYS_PER_STATEMENT: usize = 10_000;

/// See [`Table::mirror`].
#[derive(Clone, Debug)]
pub struct Mirror(pub(super) Table);

#[diagnostic::do_not_recommend]
impl<K: 'static, V: Serialize + 'static> Sink<Transaction<K, V>> for Mirror {
    type Writer = BatchWriter<Transaction<K, V>, TableWriter>;

    fn properties(&self) -> SinkProperties {
        SinkProperties::new(self.0.description(), Guarantee::ExactlyOnce)
    }

    fn recover(&self, context: &StageContext, prepared: Vec<Batch<String>>) -> Result {
        recover(self.0.io_thread(context)?, prepared)
    }

    fn open(&self, context: &StageContext) -> Result<Self::Writer> {
        let key = self.0.names.key.clone().unwrap_or_default();
        let encode = Box::new(move |transaction| encode(transaction, &key));
        Ok(BatchWriter::new(encode, self.0.io_thread(context)?, Guarantee::ExactlyOnce, self.0.limits, context))
    }
}

/// The old rows go first, because one key of the database may pass from one of the job's keys to another.
fn encode<K, V: Serialize>(transaction: Transaction<K, V>, key: &[String]) -> Result<String> {
    let (mut gone, mut written) = (String::from(if transaction.is_first { "\n" } else { "" }), String::new());
    for (_, old, new) in transaction.changes.into_iter().map(|change| change.into_parts()) {
        let old = old.map(|old| key_of(&row::encode(&old)?, key)).transpose()?;
        let new = new.map(|new| row::encode(&new).and_then(|row| Ok((key_of(&row, key)?, row)))).transpose()?;
        if let Some(old) = old.filter(|old| new.as_ref().is_none_or(|(own, _)| own != old)) {
            gone.extend([&old, "\t\n"]);
        }
        if let Some((own, row)) = new {
            // A `RawValue` may hold line breaks, which JSON allows only as white space.
            written.extend([&own, "\t", &row.replace('\n', " "), "\n"]);
        }
    }
    Ok(gone + &written)
}

fn key_of(row: &str, key: &[String]) -> Result<String> {
    let mut fields = serde_json::from_str::<BTreeMap<String, &RawValue>>(row)?;
    fields.retain(|name, value| key.contains(name) && value.get() != "null");
    match key.iter().find(|name| !fields.contains_key(*name)) {
        Some(name) => {
            Err(permanent(format!("the row {} has no value for the key's field `{name}`", row::excerpt(row))))
        }
        None => Ok(serde_json::to_string(&fields)?.replace(['\n', '\t'], " ")),
    }
}

/// Writes the net effect of these items, inside an open transaction.
pub fn apply(session: &Session, target: &Target, items: &[String]) -> Outcome {
    let mut last = BTreeMap::new();
    for line in items.iter().flat_map(|item| item.lines()) {
        if let Some((key, row)) = line.split_once('\t') {
            last.insert(key, row);
        } else {
            last.clear();
            session.run(&format!("DELETE FROM {}", target.table))?;
        }
    }
    let gone = Vec::from_iter(last.iter().filter(|(_, row)| row.is_empty()).map(|(key, _)| *key));
    for keys in gone.chunks(KEYS_PER_STATEMENT) {
        session.query(&target.deletion().map_err(Failure::Permanent)?, &[(&target.parameter(keys), Type::TEXT)])?;
    }
    insert(session, target, &Vec::from_iter(last.into_values().filter(|row| !row.is_empty()).map(String::from)))
}
