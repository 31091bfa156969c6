//! The methods that a wrapper passes on unchanged to the source or reader in its first field.

macro_rules! forward_source {
    () => {
        fn properties(&self) -> SourceProperties {
            self.0.properties()
        }

        fn splits(&self) -> Result<Vec<SplitId>> {
            self.0.splits()
        }

        fn list_splits(&self, context: crate::source::ListContext<'_>) -> Result<Vec<SplitId>> {
            self.0.list_splits(context)
        }

        fn sequence_of<'a>(&self, split: &'a SplitId) -> Option<&'a str> {
            self.0.sequence_of(split)
        }

        fn is_history(&self, split: &SplitId) -> bool {
            self.0.is_history(split)
        }

        fn home_of(&self, split: &SplitId) -> u64 {
            self.0.home_of(split)
        }

        fn size_of(&self, split: &SplitId) -> u64 {
            self.0.size_of(split)
        }

        fn checkpoint_taken(&self, id: millstream_core::checkpoint::CheckpointId, context: &StageContext) {
            self.0.checkpoint_taken(id, context);
        }

        fn checkpoint_completed(&self, id: millstream_core::checkpoint::CheckpointId, context: &StageContext) {
            self.0.checkpoint_completed(id, context);
        }

        fn run_ended(&self) {
            self.0.run_ended();
        }
    };
}

macro_rules! forward_reader {
    () => {
        fn continue_with(&mut self, split: &SplitId) -> Result<bool> {
            self.0.continue_with(split)
        }

        forward_reader!(but continue_with);
    };
    (but continue_with) => {
        fn can_checkpoint(&self) -> bool {
            self.0.can_checkpoint()
        }

        fn stop_accepting(&mut self) -> bool {
            self.0.stop_accepting()
        }

        fn is_behind(&self) -> bool {
            self.0.is_behind()
        }

        fn is_fetching(&self) -> bool {
            self.0.is_fetching()
        }

        fn is_absent(&self) -> bool {
            self.0.is_absent()
        }

        fn quiet_until(&self) -> Option<millstream_core::Timestamp> {
            self.0.quiet_until()
        }

        fn reopens_cheaply(&self) -> bool {
            self.0.reopens_cheaply()
        }

        fn lag(&self) -> Option<u64> {
            self.0.lag()
        }

        fn size_read(&self) -> u64 {
            self.0.size_read()
        }
    };
}
