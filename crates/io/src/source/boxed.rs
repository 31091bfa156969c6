//! A source whose type is hidden, at the cost of one dynamic call for each record.

use super::{Read, SavedSplit, Source, SplitId, SplitReader};
use millstream_core::Result;
use millstream_core::codec::Encoded;
use millstream_core::plan::SourceProperties;
use millstream_runtime::StageContext;

/// Any source of `T`, made by [`Source::boxed`].
pub struct BoxedSource<T>(Box<dyn Source<Record = T, Reader = BoxedReader<T>>>);

/// The second field is what the names of splits start with, beyond those that the reader knows.
pub struct BoxedReader<T>(Box<dyn SplitReader<Record = T, Position = Encoded>>, String);

impl<T> BoxedReader<T> {
    pub(super) fn without_prefix(self, prefix: &str) -> Self {
        BoxedReader(self.0, format!("{prefix}{}", self.1))
    }
}

struct Erased<Inner>(Inner);

impl<T: 'static> BoxedSource<T> {
    pub(super) fn new(source: impl Source<Record = T>) -> Self {
        BoxedSource(Box::new(Erased(source)))
    }
}

impl<T: 'static> Source for BoxedSource<T> {
    type Record = T;
    type Reader = BoxedReader<T>;

    forward_source!();

    fn begin(&self, is_new: bool, context: &StageContext) -> Result<Vec<(SplitId, Encoded)>> {
        self.0.begin(is_new, context)
    }

    fn relocate(
        &self,
        saved: &[SavedSplit<Encoded>],
        context: &StageContext,
    ) -> Result<Option<Vec<SavedSplit<Encoded>>>> {
        self.0.relocate(saved, context)
    }

    fn open(&self, split: &SplitId, position: Option<Encoded>, context: &StageContext) -> Result<BoxedReader<T>> {
        self.0.open(split, position, context)
    }
}

impl<T: 'static> SplitReader for BoxedReader<T> {
    type Record = T;
    type Position = Encoded;

    fn read(&mut self) -> Result<Read<T>> {
        self.0.read()
    }

    fn position(&self) -> Encoded {
        self.0.position()
    }

    fn continue_with(&mut self, split: &SplitId) -> Result<bool> {
        split.0.strip_prefix(&self.1).map_or(Ok(false), |name| self.0.continue_with(&SplitId(name.into())))
    }

    forward_reader!(but continue_with);
}

impl<S: Source> Source for Erased<S> {
    type Record = S::Record;
    type Reader = BoxedReader<S::Record>;

    forward_source!();

    fn begin(&self, is_new: bool, context: &StageContext) -> Result<Vec<(SplitId, Encoded)>> {
        let positions = self.0.begin(is_new, context)?;
        Ok(positions.into_iter().map(|(split, position)| (split, Encoded::new(&position))).collect())
    }

    fn relocate(
        &self,
        saved: &[SavedSplit<Encoded>],
        context: &StageContext,
    ) -> Result<Option<Vec<SavedSplit<Encoded>>>> {
        let decode =
            |split: &SavedSplit<Encoded>| Ok(split.at(split.position.as_ref().map(Encoded::decode).transpose()?));
        let found = self.0.relocate(&saved.iter().map(decode).collect::<Result<Vec<_>>>()?, context)?;
        Ok(found.map(|found| found.iter().map(|split| split.at(split.position.as_ref().map(Encoded::new))).collect()))
    }

    fn open(&self, split: &SplitId, position: Option<Encoded>, context: &StageContext) -> Result<Self::Reader> {
        let position = position.map(|position| position.decode()).transpose()?;
        Ok(BoxedReader(Box::new(Erased(self.0.open(split, position, context)?)), String::new()))
    }
}

impl<R: SplitReader> SplitReader for Erased<R> {
    type Record = R::Record;
    type Position = Encoded;

    fn read(&mut self) -> Result<Read<R::Record>> {
        self.0.read()
    }

    fn position(&self) -> Encoded {
        Encoded::new(&self.0.position())
    }

    forward_reader!();
}
