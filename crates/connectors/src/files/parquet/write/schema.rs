//! The columns that a record's type is written as.

use crate::files::parquet::shape::{Kind, Shape};
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::Result as ParquetResult;
use parquet::schema::types::{Type, TypePtr};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::sync::Arc;

/// Staged files hold it, so its serialized form must not change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub is_nullable: bool,
    pub kind: ColumnKind,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ColumnKind {
    Bool,
    /// One of 128 bits is a decimal of 38 digits.
    Integer {
        bits: u8,
        is_signed: bool,
    },
    Float {
        bits: u8,
    },
    Text,
    Json,
    Bytes,
    /// In microseconds.
    Time {
        is_local: bool,
    },
    /// A `Timestamp`.
    Millis,
    Date,
    List(Box<Column>),
    Map(Box<[Column; 2]>),
    Struct(Vec<Column>),
}

/// The fields of a window are times, although their type is a plain number.
const WINDOW: &str = "millstream_operators::window::Window";

struct Builder<'a> {
    /// Those of the paths given to `timestamps` that have not been met.
    timestamps: BTreeSet<&'a str>,
}

impl Builder<'_> {
    fn column(&mut self, name: &str, path: &str, shape: &Shape) -> Column {
        let within = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
        let kind = match &shape.inner().kind {
            Kind::Bool => ColumnKind::Bool,
            Kind::Integer { bits: 64, .. } if self.timestamps.remove(path) => ColumnKind::Millis,
            &Kind::Integer { bits, is_signed } => ColumnKind::Integer { bits, is_signed },
            &Kind::Float { bits } => ColumnKind::Float { bits },
            Kind::Text | Kind::Variant => ColumnKind::Text,
            Kind::Bytes => ColumnKind::Bytes,
            Kind::Instant => ColumnKind::Time { is_local: false },
            Kind::LocalTime => ColumnKind::Time { is_local: true },
            Kind::Date => ColumnKind::Date,
            Kind::List(element) if element.is_byte() => ColumnKind::Bytes,
            Kind::List(element) => ColumnKind::List(self.column("element", path, element).into()),
            Kind::Map(key, value) if !key.is_optional() => {
                let key = Column { is_nullable: false, ..self.column("key", "", key) };
                ColumnKind::Map([key, self.column("value", path, value)].into())
            }
            Kind::Tuple(parts) if !parts.is_empty() => {
                let part =
                    |(index, part): (usize, _)| self.column(&format!("_{index}"), &within(&format!("_{index}")), part);
                ColumnKind::Struct(parts.iter().enumerate().map(part).collect())
            }
            Kind::Struct { fields, .. } if !fields.is_empty() => {
                let mut members = Vec::new();
                for field in fields {
                    let mut member = self.column(field.name, &within(field.name), &field.shape);
                    // A field with a default may be skipped when it is serialized.
                    member.is_nullable |= field.may_have_default;
                    if shape.inner().type_name == WINDOW {
                        self.timestamps.remove(&*within(field.name));
                        member.kind = ColumnKind::Millis;
                    }
                    members.push(member);
                }
                ColumnKind::Struct(members)
            }
            _ => ColumnKind::Json,
        };
        Column { name: name.into(), is_nullable: shape.is_optional() || matches!(kind, ColumnKind::Json), kind }
    }
}

impl Column {
    /// A record that is no struct or tuple has one column, called `value`.
    pub fn of_record(shape: &Shape, timestamps: &[String]) -> Result<Column, String> {
        let mut builder = Builder { timestamps: timestamps.iter().map(String::as_str).collect() };
        let has_fields = matches!(shape.kind, Kind::Struct { .. } | Kind::Tuple(_));
        let root = builder.column("value", if has_fields { "" } else { "value" }, shape);
        let name = shape.short_name();
        match builder.timestamps.first() {
            _ if matches!(root.kind, ColumnKind::Json) => Err(format!(
                "`{name}` has no fixed fields, so it gives no Parquet schema\n\
                 help: write a struct with no `flatten`; a field of it can have any type"
            )),
            Some(field) => {
                Err(format!("`timestamps` names `{field}`, but `{name}` has no such field of the type `Timestamp`"))
            }
            None => Ok(root),
        }
    }

    /// The columns at the top of the file.
    pub fn top_level(&self) -> &[Column] {
        match &self.kind {
            ColumnKind::Struct(members) if !self.is_nullable => members,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn parquet_schema(&self) -> ParquetResult<TypePtr> {
        Type::group_type_builder("schema").with_fields(types_of(self.top_level())?).build().map(Arc::new)
    }

    fn parquet_type(&self) -> ParquetResult<Type> {
        let repetition = if self.is_nullable { Repetition::OPTIONAL } else { Repetition::REQUIRED };
        let leaf = |physical, logical| {
            Type::primitive_type_builder(&self.name, physical).with_repetition(repetition).with_logical_type(logical)
        };
        let group = |logical, fields| {
            Type::group_type_builder(&self.name)
                .with_repetition(repetition)
                .with_logical_type(logical)
                .with_fields(fields)
                .build()
        };
        let repeated = |name, parts| {
            let entries =
                Type::group_type_builder(name).with_repetition(Repetition::REPEATED).with_fields(types_of(parts)?);
            entries.build().map(|entries| vec![Arc::new(entries)])
        };
        let leaf = match &self.kind {
            ColumnKind::Bool => leaf(Physical::BOOLEAN, None),
            ColumnKind::Integer { bits: 128, .. } => {
                leaf(Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::decimal(0, 38)))
                    .with_length(16)
                    .with_precision(38)
                    .with_scale(0)
            }
            &ColumnKind::Integer { bits, is_signed } => leaf(
                if bits == 64 { Physical::INT64 } else { Physical::INT32 },
                Some(LogicalType::integer(bits as i8, is_signed)),
            ),
            &ColumnKind::Float { bits } => leaf(if bits == 64 { Physical::DOUBLE } else { Physical::FLOAT }, None),
            ColumnKind::Text => leaf(Physical::BYTE_ARRAY, Some(LogicalType::String)),
            ColumnKind::Json => leaf(Physical::BYTE_ARRAY, Some(LogicalType::Json)),
            ColumnKind::Bytes => leaf(Physical::BYTE_ARRAY, None),
            ColumnKind::Time { is_local } => {
                leaf(Physical::INT64, Some(LogicalType::timestamp(!is_local, TimeUnit::MICROS)))
            }
            ColumnKind::Millis => leaf(Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MILLIS))),
            ColumnKind::Date => leaf(Physical::INT32, Some(LogicalType::Date)),
            ColumnKind::List(element) => {
                return group(Some(LogicalType::List), repeated("list", std::slice::from_ref(element))?);
            }
            ColumnKind::Map(parts) => return group(Some(LogicalType::Map), repeated("key_value", &parts[..])?),
            ColumnKind::Struct(members) => return group(None, types_of(members)?),
        };
        leaf.build()
    }
}

fn types_of(columns: &[Column]) -> ParquetResult<Vec<TypePtr>> {
    columns.iter().map(|column| column.parquet_type().map(Arc::new)).collect()
}
