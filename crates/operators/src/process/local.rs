//! What a process function holds for one subtask outside its checkpointed state.

use millstream_core::Result;
use millstream_core::checkpoint::CheckpointId;
use millstream_runtime::StageContext;

/// A value that one subtask of the function `F` opens, borrows in its callbacks and closes: a connection, a cache.
/// It is not checkpointed, and need not be `Send`. Name it as the last parameter of the function's trait.
///
/// ```
/// # use millstream::prelude::*;
/// use millstream::process::Local;
/// use millstream::runtime::StageContext;
///
/// #[derive(Clone)]
/// struct Greet {
///     word: &'static str,
/// }
///
/// /// Stands for something that is costly to make.
/// struct Template(String);
///
/// impl Local<Greet> for Template {
///     fn open(greet: &Greet, _: &StageContext) -> Result<Template> {
///         Ok(Template(format!("{}, NAME", greet.word)))
///     }
/// }
///
/// impl Process<Template> for Greet {
///     type In = &'static str;
///     type Out = String;
///     type State = ();
///
///     fn on_record(&self, name: &str, _: &mut Option<()>, context: &mut Context<String, Template>) -> Result {
///         let greeting = context.local().0.replace("NAME", name);
///         context.emit(greeting);
///         Ok(())
///     }
/// }
///
/// let output = Collected::new();
/// let job = stream!({
///     source(iter(["Ann"])).process(Greet { word: "Hello" }).sink(collect(&output));
/// });
/// job.run(&Options::default())?;
/// assert_eq!(output.take(), ["Hello, Ann"]);
/// # Ok::<(), millstream::BoxError>(())
/// ```
pub trait Local<F>: Sized + 'static {
    /// Called before any record.
    fn open(function: &F, context: &StageContext) -> Result<Self>;

    /// Called when the function's state is saved.
    fn snapshot(&mut self, _id: CheckpointId) -> Result {
        Ok(())
    }

    /// Called when the checkpoint is durable.
    fn checkpoint_completed(&mut self, _id: CheckpointId) -> Result {
        Ok(())
    }

    /// Called when the checkpoint has been given up, and will never be restored.
    fn checkpoint_aborted(&mut self, _id: CheckpointId) -> Result {
        Ok(())
    }

    /// Called exactly once if `open` succeeded, however the job ends.
    fn close(self) -> Result {
        Ok(())
    }
}

impl<F> Local<F> for () {
    fn open(_: &F, _: &StageContext) -> Result {
        Ok(())
    }
}
