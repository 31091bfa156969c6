//! Decimal points, decimal commas and the marks between thousands.

use std::borrow::Cow;

/// How the numbers of a file are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    /// The user has said so, and commas may group thousands.
    Point,
    /// The user has said so, and points may group thousands.
    Comma,
    /// Only `1234.5` is read.
    Plain,
    /// A semicolon file whose start has only decimal points, where `1,234` could mean either.
    LikelyPoint,
    /// Any other semicolon file, where `1.234` could mean either.
    LikelyComma,
}

impl Decimal {
    /// Judges by the delimiter, and by the cells at the start of the file.
    pub fn infer<'a>(delimiter: u8, cells: impl Iterator<Item = &'a str> + Clone) -> Decimal {
        let shows = |mark: char| {
            let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
            let has_mark =
                |cell: &&str| unsigned(cell).split_once(mark).is_some_and(|(a, b)| is_digits(a) && is_digits(b));
            cells.clone().map(str::trim).filter(has_mark).any(|cell| !is_grouped(cell, mark))
        };
        match delimiter {
            b';' if shows('.') && !shows(',') => Decimal::LikelyPoint,
            b';' => Decimal::LikelyComma,
            _ => Decimal::Plain,
        }
    }

    /// The number as Rust writes it, or none if it could mean two things.
    #[inline]
    pub fn normalize(self, text: &str) -> Option<Cow<'_, str>> {
        let ungrouped = |group: char, mark: char| {
            let whole = text.split(mark).next().unwrap_or(text);
            let group = [group, ' ', '\u{A0}', '\u{202F}', '\''].into_iter().find(|&group| is_grouped(whole, group));
            let whole_digits = group.map_or_else(|| whole.to_owned(), |group| whole.replace(group, ""));
            let is_plain = !whole_digits.contains(['.', ',']);
            is_plain.then(|| Cow::Owned(whole_digits + &text[whole.len()..].replacen(mark, ".", 1)))
        };
        match self {
            Decimal::Plain => Some(text.into()),
            _ if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') => Some(text.into()),
            Decimal::Point => ungrouped(',', '.'),
            Decimal::Comma => ungrouped('.', ','),
            Decimal::LikelyPoint if is_grouped(text, ',') => None,
            Decimal::LikelyComma if is_grouped(text, '.') => None,
            Decimal::LikelyPoint | Decimal::LikelyComma => Some(text.replacen(',', ".", 1).into()),
        }
    }
}

/// The digits of a whole number that is written with a point or an exponent, such as `3.0` or `1e+05`.
pub fn whole_digits(number: &str) -> Option<String> {
    /// No integer type has more digits.
    const MOST_DIGITS: usize = 40;
    let sign = &number[..number.len() - unsigned(number).len()];
    let (mantissa, exponent) = unsigned(number).split_once(['e', 'E']).unwrap_or((unsigned(number), "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    if whole.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let point = whole.len().checked_add_signed(exponent.parse().ok()?).filter(|&point| point <= MOST_DIGITS)?;
    let (kept, dropped) = digits.split_at(point.min(digits.len()));
    dropped.bytes().all(|digit| digit == b'0').then(|| format!("{sign}0{kept:0<point$}"))
}

fn unsigned(number: &str) -> &str {
    number.strip_prefix(['-', '+']).unwrap_or(number)
}

/// Whether `text` is a whole number with `mark` between its thousands.
pub fn is_grouped(text: &str, mark: char) -> bool {
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    unsigned(text).split_once(mark).is_some_and(|(first, rest)| {
        let starts_well = (1..=3).contains(&first.len()) && is_digits(first) && !first.starts_with('0');
        starts_well && rest.split(mark).all(|group| group.len() == 3 && is_digits(group))
    })
}
