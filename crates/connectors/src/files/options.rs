//! The options of [`Files`] that say how its text is read.

use super::Files;
use crate::formats::{Charset, Csv, Format, Json, Text};

impl<F: Format> Files<F> {
    /// Sets the size above which a record is refused. It is 16 MiB by default.
    pub fn max_record_bytes(mut self, max_record_bytes: usize) -> Self {
        self.read_options.max_record_bytes = max_record_bytes;
        self
    }

    /// Refuses text that is neither UTF-8 nor UTF-16, which by default is read as Windows-1252.
    pub fn unicode_only(mut self) -> Self {
        self.read_options.charset = Ok(Some(Charset::Utf8));
        self
    }

    /// Reads text as Windows-1252 even where it could be UTF-8.
    pub fn windows_1252(mut self) -> Self {
        self.read_options.charset = Ok(Some(Charset::Windows1252));
        self
    }

    /// Reads text in the encoding that has this label in the WHATWG Encoding Standard, such as `windows-1251`,
    /// `iso-8859-2` or `shift_jis`.
    #[cfg(feature = "encodings")]
    pub fn encoding(mut self, label: &str) -> Self {
        self.read_options.charset = Charset::named(label).map(Some);
        self
    }
}

/// Gives [`Files`] the options of a format.
macro_rules! format_options {
    ($format:ident: $($option:ident($($argument:ident: $type:ty),*)),+) => {$(
        #[doc = concat!("See [`", stringify!($format), "::", stringify!($option), "`].")]
        pub fn $option(self, $($argument: $type),*) -> Self {
            self.with_format(|format| format.$option($($argument),*))
        }
    )+};
}

impl Files<Text> {
    format_options!(Text: keep_blank_lines());
}

impl<T: serde::de::DeserializeOwned + 'static> Files<Json<T>> {
    format_options!(Json: max_depth(depth: usize));
}

impl<T: serde::de::DeserializeOwned + 'static> Files<Csv<T>> {
    format_options!(Csv: delimiter(delimiter: u8), decimal_comma(), decimal_point(), skip_lines(count: usize), no_header());
    format_options!(Csv: no_quoting(), doubled_quotes(), backslash_escapes(), comment(mark: u8), keep_empty_rows());
    format_options!(Csv: missing(words: impl IntoIterator<Item: Into<String>>), ignore_other_columns());
    format_options!(Csv: columns(names: impl IntoIterator<Item: Into<String>>));
}
