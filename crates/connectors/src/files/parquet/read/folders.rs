//! The values that folders such as `day=2025-03-01` give to the rows of the files below them.

use crate::files::parquet::shape::{Kind, Shape};
use percent_encoding::percent_decode_str;
use serde_json::Value;

/// How Hive, Spark, PyArrow and DuckDB name the folder of a missing value.
const MISSING: &str = "__HIVE_DEFAULT_PARTITION__";

/// The names and values in the path of a file, from the innermost folder.
pub fn folder_values(address: &str) -> Vec<(String, String)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let folders = address.rsplit(['/', std::path::MAIN_SEPARATOR]).skip(1).filter_map(|folder| folder.split_once('='));
    folders.map(|(name, value)| (decode(name), decode(value))).collect()
}

/// None if `text` does not fit.
pub fn typed(text: &str, shape: &Shape) -> Option<Value> {
    match &shape.kind {
        _ if text == MISSING => Some(Value::Null),
        // Older versions of DuckDB write this word.
        Kind::Optional(_) if text == "NULL" => Some(Value::Null),
        Kind::Optional(inner) => typed(text, inner),
        Kind::Bool => text.to_ascii_lowercase().parse::<bool>().ok().map(Value::from),
        Kind::Integer { .. } => {
            text.parse::<i64>().map(Value::from).or_else(|_| text.parse::<u64>().map(Value::from)).ok()
        }
        Kind::Float { .. } => text.parse::<f64>().ok().map(Value::from),
        Kind::List(_) | Kind::Map(..) | Kind::Tuple(_) | Kind::Struct { .. } => None,
        _ => Some(text.into()),
    }
}
