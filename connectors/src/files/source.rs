//! Reads files in any format, with a split for each file.

use super::paths::list_files;
use super::{Paths, cannot};
use crate::formats::{Format, Input, Place, ReadError, TextLines};
use crate::permanent;
use millstream_runtime::source::{Read, Source, SourceProperties, SplitId, SplitReader};
use millstream_runtime::{BoxError, Result, StageContext};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, Read as _, Seek};
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64;

/// So much of a file's start tells it from another file that has taken its name.
const HEAD_BYTES: u64 = 1024;

/// Files and folders to read to their ends.
///
/// A folder stands for all files below it, other than those whose names start with `.` or `_`. An unreadable record
/// stops the job with its file, line and cause.
pub struct Files<F> {
    paths: Vec<PathBuf>,
    format: F,
    max_record_bytes: usize,
}

impl<F: Format> Files<F> {
    /// Reads `paths` in a format of your choice.
    pub fn new(paths: impl Paths, format: F) -> Self {
        Files { paths: paths.to_paths(), format, max_record_bytes: 16 << 20 }
    }

    /// Sets the size above which a record is refused. It is 16 MiB by default.
    pub fn max_record_bytes(self, max_record_bytes: usize) -> Self {
        Files { max_record_bytes, ..self }
    }
}

impl Files<TextLines> {
    /// Makes records of blank lines too.
    pub fn keep_blank_lines(self) -> Self {
        Files { format: TextLines { keeps_blank_lines: true }, ..self }
    }
}

/// Where the reading of a file goes on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FilePosition {
    place: Place,
    /// The hash of what has been read of the file's head.
    fingerprint: u64,
}

impl<F: Format> Source for Files<F> {
    type Record = F::Record;
    type Reader = FileReader<F>;

    fn properties(&self) -> SourceProperties {
        let description = match &self.paths[..] {
            [only] => format!("{} from {}", F::NAME, only.display()),
            paths => format!("{} from {} paths", F::NAME, paths.len()),
        };
        SourceProperties::new(description).bounded(true).replayable(true)
    }

    fn splits(&self) -> Result<Vec<SplitId>> {
        let name = |path: PathBuf| {
            let name = path.into_os_string().into_string();
            name.map(SplitId).map_err(|path| permanent(format!("the path {path:?} is not UTF-8")))
        };
        list_files(&self.paths)?.into_iter().map(name).collect()
    }

    fn open(&self, split: &SplitId, position: Option<FilePosition>, _: &StageContext) -> Result<FileReader<F>> {
        FileReader::open(Path::new(&split.0), self.format.clone(), self.max_record_bytes, position)
    }
}

pub struct FileReader<F> {
    path: PathBuf,
    head: Vec<u8>,
    format: F,
    input: Input<File>,
}

impl<F: Format> FileReader<F> {
    fn open(path: &Path, mut format: F, record_limit: usize, position: Option<FilePosition>) -> Result<Self> {
        let mut head = Vec::new();
        let mut open = || -> io::Result<_> {
            let mut file = File::open(path)?;
            file.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
            file.rewind()?;
            Ok((file.metadata()?.len(), file))
        };
        let (length, file) = open().map_err(cannot("read", path))?;
        if let Some(FilePosition { place, fingerprint: expected }) = position
            && (length < place.offset || fingerprint(&head, place) != expected)
        {
            let (path, line) = (path.display(), place.lines);
            return Err(permanent(format!("{path} was cut or replaced after it had been read up to line {line}")));
        }
        let mut input = Input::new(file, record_limit).map_err(|error| located(error, path))?;
        format.read_header(&mut input).map_err(|error| located(error, path))?;
        if let Some(position) = position.filter(|position| position.place.offset > input.place().offset) {
            input.seek(position.place).map_err(cannot("read", path))?;
        }
        Ok(FileReader { path: path.to_owned(), head, format, input })
    }
}

impl<F: Format> SplitReader for FileReader<F> {
    type Record = F::Record;
    type Position = FilePosition;

    #[inline]
    fn read(&mut self) -> Result<Read<F::Record>> {
        let record = self.format.read_record(&mut self.input).map_err(|error| located(error, &self.path))?;
        Ok(record.map_or(Read::End, Read::Record))
    }

    fn position(&self) -> FilePosition {
        let place = self.input.place();
        FilePosition { place, fingerprint: fingerprint(&self.head, place) }
    }
}

fn fingerprint(head: &[u8], place: Place) -> u64 {
    xxh3_64(usize::try_from(place.offset).ok().and_then(|read| head.get(..read)).unwrap_or(head))
}

#[cold]
fn located(error: ReadError, path: &Path) -> BoxError {
    match error {
        ReadError::Io(error) => cannot("read", path)(error),
        ReadError::Unreadable { line, cause } => permanent(format!("{}:{line}: {cause}", path.display())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::Csv;

    type Reader = FileReader<Csv<(u8, String)>>;

    fn open(path: &Path, position: Option<FilePosition>) -> Result<Reader> {
        FileReader::open(path, Csv::default(), 100, position)
    }

    #[test]
    fn a_reader_resumes_after_any_record_and_keeps_counting_lines() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{FEFF}n;s\r\n1;\"a\r\nb\"\r\n\r\n2;c\r\nx;d").unwrap();
        let mut position = open(file.path(), None).unwrap().position();
        for expected in [(1, "a\r\nb".into()), (2, "c".into())] {
            let mut reader = open(file.path(), Some(position)).unwrap();
            assert_eq!(reader.read().unwrap(), Read::Record(expected));
            position = reader.position();
        }
        let error = open(file.path(), Some(position)).unwrap().read().unwrap_err().to_string();
        assert!(error.starts_with(&format!("{}:6: ", file.path().display())), "{error}");
    }

    #[test]
    fn a_file_may_grow_but_not_change_between_readers() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "n,s\n1,a\n").unwrap();
        let mut reader = open(file.path(), None).unwrap();
        reader.read().unwrap();
        let resume = |content: &str| {
            std::fs::write(&file, content).unwrap();
            open(file.path(), Some(reader.position())).and_then(|mut reader| reader.read())
        };
        assert_eq!(resume("n,s\n1,a\n2,b\n").unwrap(), Read::Record((2, "b".into())));
        for changed in ["n,s\n", "n,s\n7,a\n2,b\n"] {
            assert!(resume(changed).unwrap_err().to_string().contains("was cut or replaced"));
        }
    }
}
