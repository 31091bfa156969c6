//! What the server says of the publication, the tables and the slot. Whatever would lose a change is refused here.
//!
//! Every name that later goes into a statement is text that the server itself has quoted.

use super::Wanted;
use super::row::Column;
use crate::postgres::session::Session;
use crate::postgres::target::resolve;
use crate::service::retry::{Failure, Outcome};
use tokio_postgres::types::Type;

/// The way out wherever the log cannot be followed further.
pub const COPY_AFRESH: &str =
    "start the job with `--drop-state` and the uid of this source, which copies the tables afresh";

/// A table that is read.
pub struct Published {
    pub oid: u32,
    pub name: String,
    pub fields: Option<&'static [&'static str]>,
    pub key: Vec<String>,
    /// The columns that are read, and the query that copies them.
    pub columns: Vec<Column>,
    pub query: String,
}

impl Published {
    pub fn reads(&self, column: &str) -> bool {
        self.fields.is_none_or(|fields| fields.contains(&column)) || self.key.iter().any(|own| own == column)
    }
}

fn refusal(cause: String, help: String) -> Failure {
    Failure::Permanent(cause).with_help(Some(help))
}

/// What a replication connection needs to know.
pub struct Server {
    pub user: String,
    /// As a literal for `publication_names`.
    pub publication: String,
    /// The end of its log.
    pub lsn: u64,
}

pub fn check_server(session: &Session, publication: &str) -> Outcome<Server> {
    let row = session.query_one(
        "SELECT session_user::text, current_setting('wal_level'), \
         (SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate FROM pg_publication WHERE pubname = $1), \
         quote_ident($1), (pg_current_wal_flush_lsn() - '0/0')::bigint",
        &[(&publication, Type::TEXT)],
    )?;
    let (level, quoted): (String, String) = (row.get(1), row.get(3));
    if level != "logical" {
        let help = "run `ALTER SYSTEM SET wal_level = logical`, and restart the server".into();
        return Err(refusal(format!("the server's wal_level is {level}"), help));
    }
    match row.get(2) {
        None => Err(refusal(
            "there is no such publication".into(),
            format!("run `CREATE PUBLICATION {quoted} FOR TABLE …`"),
        )),
        Some(false) => {
            let help = format!("run `ALTER PUBLICATION {quoted} SET (publish = 'insert, update, delete, truncate')`");
            Err(refusal("the publication leaves some kinds of change out".into(), help))
        }
        // The commands of replication know no escapes but this.
        Some(true) => Ok(Server {
            user: row.get(0),
            publication: format!("'{}'", quoted.replace('\'', "''")),
            lsn: row.get::<_, i64>(4).cast_unsigned(),
        }),
    }
}

pub fn find_table(
    session: &Session,
    publication: &str,
    wanted: &Wanted,
    warn: &mut dyn FnMut(String),
) -> Outcome<Published> {
    let (name, exists) = resolve(session, &wanted.name)?;
    if !exists {
        return Err(Failure::Permanent(format!("there is no table {name}")));
    }
    // Older servers have no row filters and no lists of columns.
    let table = session.query_one(
        "SELECT class.oid, format('%I.%I', nspname, relname), relkind = 'p', relreplident = 'f', listed IS NOT NULL, \
         listed ->> 'rowfilter', (listed -> 'attnames')::text, quote_ident($2), \
         ARRAY(SELECT attname::text FROM pg_index, unnest(indkey) WITH ORDINALITY AS part (number, place), pg_attribute \
           WHERE indrelid = class.oid AND attrelid = class.oid AND attnum = number AND place <= indnkeyatts AND indimmediate \
           AND CASE relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false ELSE indisprimary END ORDER BY place) \
         FROM pg_class AS class JOIN pg_namespace AS space ON space.oid = relnamespace, LATERAL (SELECT (SELECT to_jsonb(own) \
           FROM pg_publication_tables AS own WHERE (pubname, schemaname, tablename) = ($2, nspname, relname)) AS listed) AS found \
         WHERE class.oid = to_regclass($1)",
        &[(&name, Type::TEXT), (&publication, Type::TEXT)],
    )?;
    let (oid, full_name, is_partitioned, logs_old_rows): (u32, String, bool, bool) =
        (table.get(0), table.get(1), table.get(2), table.get(3));
    if !table.get::<_, bool>(4) {
        let root = if is_partitioned { ", and set its `publish_via_partition_root`" } else { "" };
        let help = format!("run `ALTER PUBLICATION {} ADD TABLE {name}`{root}", table.get::<_, &str>(7));
        return Err(refusal(format!("the publication lacks the table {name}"), help));
    }
    let (columns, query) = Default::default();
    let mut found = Published { oid, name: name.clone(), fields: wanted.fields, key: table.get(8), columns, query };
    if found.key.is_empty() {
        let help = "give it a primary key that is not deferrable, and a replica identity other than NOTHING".into();
        return Err(refusal(format!("the changes of {name} would not say which row they are of"), help));
    }
    // A value is moved out of its row once the row has about 2 kB, and the largest go first.
    let columns = session.query(
        "SELECT attname::text, quote_ident(attname), CASE typtype WHEN 'd' THEN typbasetype ELSE atttypid END, \
         attstorage IN ('x', 'e') AND NOT (atttypid IN ('varchar'::regtype, 'bpchar'::regtype) AND atttypmod BETWEEN 0 AND 259), \
         has_column_privilege(attrelid, attnum, 'SELECT') \
         FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid \
         WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND attgenerated = '' AND coalesce($2::jsonb ? attname, true) \
         ORDER BY attnum",
        &[(&oid, Type::OID), (&table.get::<_, Option<&str>>(6), Type::TEXT)],
    )?;
    let mut quoted = Vec::<&str>::new();
    for row in &columns {
        let (column, is_key) = (row.get::<_, &str>(0), found.key.iter().any(|own| own == row.get::<_, &str>(0)));
        if !found.reads(column) {
            continue;
        }
        if !row.get::<_, bool>(4) {
            return Err(refusal(
                format!("the role may not read {name}"),
                format!("run `GRANT SELECT ON {name} TO` the role"),
            ));
        }
        if row.get(3) && !logs_old_rows && !is_key {
            let cause =
                format!("an update of {name} would not give its column `{column}` if that were large and unchanged");
            return Err(refusal(
                cause,
                format!("run `ALTER TABLE {name} REPLICA IDENTITY FULL`, or leave the field out"),
            ));
        }
        quoted.push(row.get(1));
        found.columns.push(Column { name: column.into(), oid: row.get(2) });
    }
    for field in
        wanted.fields.unwrap_or_default().iter().filter(|field| found.columns.iter().all(|own| own.name != **field))
    {
        warn(format!("{name} publishes no column `{field}`, which the row's type names"));
    }
    let (only, filter) = (if is_partitioned { "" } else { "ONLY " }, table.get::<_, Option<&str>>(5).unwrap_or("true"));
    found.query = format!("SELECT {} FROM {only}{full_name} WHERE {filter}", quoted.join(", "));
    Ok(found)
}

/// Ends the session that holds the slot, which is that of an earlier run.
pub fn free_slot(session: &Session, slot: &str) -> Outcome {
    let statement = "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1 AND active";
    Ok(session.query(statement, &[(&slot, Type::TEXT)]).map(drop)?)
}

pub fn drop_slot(session: &Session, slot: &str) -> Outcome {
    let statement = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1";
    Ok(session.query(statement, &[(&slot, Type::TEXT)]).map(drop)?)
}

/// The server would start at what it last had confirmed, without a word, if that were after `lsn`.
pub fn check_slot(session: &Session, slot: &str, lsn: u64) -> Outcome {
    let rows = session.query(
        "SELECT (confirmed_flush_lsn - '0/0')::bigint, wal_status = 'lost' FROM pg_replication_slots WHERE slot_name = $1",
        &[(&slot, Type::TEXT)],
    )?;
    let cause = match rows.first().map(|row| (row.get::<_, Option<i64>>(0), row.get::<_, Option<bool>>(1))) {
        None => "is gone",
        Some((_, Some(true))) => "has lost its part of the log, which had outgrown max_slot_wal_keep_size",
        Some((confirmed, _)) if confirmed > Some(lsn.cast_signed()) => {
            "has gone past the checkpoint that the job resumes from"
        }
        Some(_) => return Ok(()),
    };
    Err(refusal(format!("the replication slot {slot} {cause}, so changes would be missed"), COPY_AFRESH.into()))
}

/// The bytes of the log that the slot has not had confirmed.
pub fn slot_lag(session: &Session, slot: &str) -> Outcome<f64> {
    let statement = "SELECT coalesce(max(pg_current_wal_lsn() - confirmed_flush_lsn), 0)::float8 \
                     FROM pg_replication_slots WHERE slot_name = $1";
    Ok(session.query_one(statement, &[(&slot, Type::TEXT)])?.get(0))
}
