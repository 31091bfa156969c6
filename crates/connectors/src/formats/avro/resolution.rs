//! Brings a value from its writer's schema into a reader's, by the rules of Avro's specification.
//!
//! The library converts single values. It cannot do the rest, as it ignores aliases and picks a union's branch by shape.

use super::datum::{Parsed, describe};
use apache_avro::Schema;
use apache_avro::schema::{RecordField, RecordSchema, SchemaKind};
use apache_avro::types::Value;

pub struct Resolution<'a> {
    pub writer: &'a Parsed,
    pub reader: &'a Parsed,
}

impl Resolution<'_> {
    pub fn of(&self, value: Value) -> Result<Value, String> {
        self.resolve(value, &self.writer.root, &self.reader.root)
    }

    /// The depth of the recursion is that of the value, which the library has bounded.
    fn resolve(&self, value: Value, writer: &Schema, reader: &Schema) -> Result<Value, String> {
        match (value, definition(writer, self.writer), definition(reader, self.reader)) {
            (Value::Union(index, value), Schema::Union(union), _) => {
                self.resolve(*value, &union.variants()[index as usize], reader)
            }
            (value, writer, Schema::Union(union)) => {
                let branches = || (0..).zip(union.variants().iter().map(|branch| definition(branch, self.reader)));
                let (index, branch) = branches()
                    .find(|(_, branch)| is_same(writer, branch))
                    .or_else(|| branches().find(|(_, branch)| is_promoted(writer, branch)))
                    .ok_or_else(|| format!("no branch of the reader's union takes the writer's {}", name_of(writer)))?;
                Ok(Value::Union(index, Box::new(self.resolve(value, writer, branch)?)))
            }
            (Value::Record(values), Schema::Record(writer), Schema::Record(reader)) => {
                self.record(values, writer, reader)
            }
            (Value::Array(items), Schema::Array(writer), Schema::Array(reader)) => {
                let items = items.into_iter().map(|item| self.resolve(item, &writer.items, &reader.items));
                items.collect::<Result<_, _>>().map(Value::Array)
            }
            (Value::Map(entries), Schema::Map(writer), Schema::Map(reader)) => {
                let entries = entries
                    .into_iter()
                    .map(|(key, value)| Ok((key, self.resolve(value, &writer.types, &reader.types)?)));
                entries.collect::<Result<_, _>>().map(Value::Map)
            }
            (value, writer, reader)
                if SchemaKind::from(writer) == SchemaKind::from(reader) || is_promoted(writer, reader) =>
            {
                self.convert(value, reader)
            }
            (_, writer, reader) => {
                Err(format!("the writer's {} cannot be read as {}", name_of(writer), name_of(reader)))
            }
        }
    }

    fn record(
        &self,
        values: Vec<(String, Value)>,
        writer: &RecordSchema,
        reader: &RecordSchema,
    ) -> Result<Value, String> {
        let mut values = Vec::from_iter(values.into_iter().map(|(_, value)| Some(value)));
        let mut value_of = |field: &RecordField| {
            let index = std::iter::once(&field.name)
                .chain(&field.aliases)
                .find_map(|name| writer.fields.iter().position(|written| written.name == *name));
            match index.and_then(|index| Some((values[index].take()?, &writer.fields[index].schema))) {
                Some((value, schema)) => self.resolve(value, schema, &field.schema),
                None => {
                    let default = field.default.clone().ok_or("the writer's schema lacks it, and it has no default")?;
                    self.convert(Value::try_from(default).map_err(describe)?, &field.schema)
                }
            }
        };
        let fields = reader.fields.iter().map(|field| match value_of(field) {
            Ok(value) => Ok((field.name.clone(), value)),
            Err(cause) => Err(format!("field `{}`: {cause}", field.name)),
        });
        fields.collect::<Result<_, _>>().map(Value::Record)
    }

    fn convert(&self, value: Value, reader: &Schema) -> Result<Value, String> {
        value.resolve_with_names(reader, &self.reader.names).map_err(describe)
    }
}

fn definition<'a>(schema: &'a Schema, root: &'a Parsed) -> &'a Schema {
    match schema {
        Schema::Ref { name } => root.names.get(name).unwrap_or(schema),
        _ => schema,
    }
}

fn name_of(schema: &Schema) -> String {
    schema.name().map_or_else(|| format!("{:?}", SchemaKind::from(schema)).to_lowercase(), |name| format!("`{name}`"))
}

fn is_same(writer: &Schema, reader: &Schema) -> bool {
    let has_alias = |name| reader.aliases().into_iter().flatten().any(|alias| alias.name() == name);
    SchemaKind::from(writer) == SchemaKind::from(reader)
        && writer
            .name()
            .zip(reader.name())
            .is_none_or(|(written, read)| written.name() == read.name() || has_alias(written.name()))
}

/// A logical type can also be read as the type that carries it, and the reverse.
fn is_promoted(writer: &Schema, reader: &Schema) -> bool {
    let carrier = |schema: &Schema| match SchemaKind::from(schema) {
        SchemaKind::Date | SchemaKind::TimeMillis => Some(SchemaKind::Int),
        SchemaKind::TimeMicros
        | SchemaKind::TimestampMillis
        | SchemaKind::TimestampMicros
        | SchemaKind::TimestampNanos
        | SchemaKind::LocalTimestampMillis
        | SchemaKind::LocalTimestampMicros
        | SchemaKind::LocalTimestampNanos => Some(SchemaKind::Long),
        SchemaKind::Uuid => Some(SchemaKind::String),
        SchemaKind::Decimal => Some(SchemaKind::Bytes),
        _ => None,
    };
    carrier(writer) == Some(reader.into())
        || carrier(reader) == Some(writer.into())
        || matches!(
            (writer, reader),
            (Schema::Int, Schema::Long | Schema::Float | Schema::Double)
                | (Schema::Long, Schema::Float | Schema::Double)
                | (Schema::Float, Schema::Double)
                | (Schema::String, Schema::Bytes)
                | (Schema::Bytes, Schema::String)
        )
}
