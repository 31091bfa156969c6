//! Turns SIGTERM, Ctrl-C and SIGUSR1 into requests to the jobs that are running.

use millstream_core::lock;
use millstream_engine::control::Control;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

struct Listener {
    job: Arc<Control>,
    drains: bool,
    signals_seen: u32,
}

/// A handler cannot be taken back, so one thread serves the whole process from the first job on. None until then.
static LISTENERS: Mutex<Option<Vec<Listener>>> = Mutex::new(None);

fn listeners() -> MutexGuard<'static, Option<Vec<Listener>>> {
    lock(&LISTENERS)
}

/// While it lives, the first signal stops or drains the job, the second cancels it, and the third ends the process.
/// SIGUSR1 takes a savepoint, and is not counted.
pub(crate) struct Signals(Arc<Control>);

impl Signals {
    pub fn listen(control: &Control, drains: bool) -> io::Result<Signals> {
        let (job, mut listeners) = (Arc::new(control.clone()), listeners());
        if listeners.is_none() {
            start_thread()?;
        }
        listeners.get_or_insert_default().push(Listener { job: Arc::clone(&job), drains, signals_seen: 0 });
        Ok(Signals(job))
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        for all in listeners().iter_mut() {
            all.retain(|listener| !Arc::ptr_eq(&listener.job, &self.0));
        }
    }
}

impl Listener {
    /// Returns whether the job has acted on the signal.
    #[cfg_attr(not(all(unix, feature = "signals")), expect(dead_code))]
    fn take_signal(&mut self) -> bool {
        self.signals_seen += 1;
        let (request, message): (fn(&Control), _) = match self.signals_seen {
            1 if self.drains => (Control::drain, "draining; a second signal cancels"),
            1 => (Control::stop, "stopping with a savepoint; a second signal cancels"),
            2 => (Control::cancel, "cancelling"),
            _ => return false,
        };
        crate::log::to_stderr(message);
        request(&self.job);
        true
    }
}

#[cfg(all(unix, feature = "signals"))]
fn start_thread() -> io::Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1};
    let mut signals = signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGUSR1])?;
    let serve = move || {
        for signal in signals.forever() {
            if signal == SIGUSR1 {
                // The job logs how the savepoint went.
                listeners().iter().flatten().for_each(|listener| drop(listener.job.savepoint()));
            } else if !listeners()
                .iter_mut()
                .flatten()
                .fold(false, |is_taken, listener| listener.take_signal() | is_taken)
            {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(serve).map(drop)
}

/// Elsewhere Ctrl-C ends the process, which resumes from its last checkpoint.
#[cfg(all(not(unix), feature = "signals"))]
fn start_thread() -> io::Result<()> {
    Ok(())
}

#[cfg(not(feature = "signals"))]
fn start_thread() -> io::Result<()> {
    Err(io::Error::other("--on-signal needs millstream's feature `signals`"))
}
