//! The ways in which a struct may spell the name of a column.

use crate::formats::fields::plain_name;

/// Those of serde's `rename_all`, and for a name such as `USERID`, each way to make two words of it.
pub fn spellings(name: &str) -> impl Iterator<Item = String> + use<> {
    let words = words_of(name);
    let capitalized = |word: &String| {
        let mut letters = word.chars();
        String::from_iter(letters.next().into_iter().flat_map(char::to_uppercase).chain(letters))
    };
    let camel = words.iter().take(1).cloned().chain(words.iter().skip(1).map(capitalized)).collect();
    let pascal = words.iter().map(capitalized).collect();
    let joined = ["_", "", "-"].map(|mark| words.join(mark));
    let plain = plain_name(name);
    let parted =
        Vec::from_iter(plain.char_indices().skip(1).map(|(at, _)| format!("{}_{}", &plain[..at], &plain[at..])));
    let upper = joined.each_ref().map(|name| name.to_uppercase());
    joined.into_iter().chain([camel, pascal]).chain(upper).chain(parted)
}

/// In lower case. A word ends at a mark that spellings differ in, and where a capital follows a small letter.
fn words_of(name: &str) -> Vec<String> {
    let words = name.split(|c: char| plain_name(&c.to_string()).is_empty()).flat_map(|part| {
        let letters = Vec::from_iter(part.chars());
        let words = letters.chunk_by(|a, b| !(a.is_lowercase() && b.is_uppercase()));
        Vec::from_iter(words.map(|word| String::from_iter(word).to_lowercase()))
    });
    words.collect()
}
