//! Any format, in an encoding that the user names.

use super::{BadHeader, Charset, Content, Format, Frame, Layout};

/// Reads the text of another format in a named encoding, for messages and standard input.
///
/// ```
/// # use millstream_connectors::formats::{Encoded, Format, Text};
/// let mut format = Encoded::new(Text::default(), "koi8-r");
/// assert_eq!(format.decode_message(b"\xC4\xC1").as_deref(), Ok("да"));
/// ```
#[derive(Clone, Debug)]
pub struct Encoded<F> {
    format: F,
    charset: Result<Charset, String>,
}

impl<F> Encoded<F> {
    /// `label` is one of the WHATWG Encoding Standard, such as `windows-1251`, `iso-8859-2` or `shift_jis`.
    pub fn new(format: F, label: &str) -> Self {
        Encoded { format, charset: Charset::named(label) }
    }

    fn content<'a>(&self, bytes: &'a [u8]) -> Result<Content<'a>, String> {
        self.charset.clone().map(|charset| Content { bytes, charset })
    }
}

impl<F: Format> Format for Encoded<F> {
    type Record = F::Record;
    const NAME: &'static str = F::NAME;
    const IS_TEXT: bool = F::IS_TEXT;

    fn decode(&mut self, content: Content<'_>) -> Result<F::Record, String> {
        self.format.decode(self.content(content.bytes)?)
    }

    fn decode_message(&mut self, message: &[u8]) -> Result<F::Record, String> {
        self.format.decode_message(self.content(message)?.text()?.as_bytes())
    }

    fn read_header(&mut self, start: Content<'_>, is_whole: bool) -> Result<Option<usize>, BadHeader> {
        let start = self.content(start.bytes).map_err(|cause| BadHeader::new(0, cause))?;
        self.format.read_header(start, is_whole)
    }

    fn frame(&self, unread: &[u8], is_last: bool) -> Frame {
        self.format.frame(unread, is_last)
    }

    fn note_skipped(&mut self, content: Content<'_>) {
        self.format.note_skipped(content);
    }

    fn take_warning(&mut self) -> Option<super::Warning> {
        self.format.take_warning()
    }

    fn layout(&self) -> Layout {
        self.format.layout()
    }

    fn single_line_prefix(&self, unread: &[u8]) -> usize {
        self.format.single_line_prefix(unread)
    }
}
