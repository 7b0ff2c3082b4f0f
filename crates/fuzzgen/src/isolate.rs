//! Work that may crash or hang, done in a child process.

use anyhow::{Result, anyhow};
use cranelift_sroa_filetests::catch_panic;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, BufReader, Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// What `work` returns, or how its process ended without an answer.
///
/// The child is a fork, so that `work` needs no serialised input. It has only the calling thread:
/// `work` must not print, nor use a thread pool. Its errors and panics are the outer error, as is
/// a failure of the system.
pub(crate) fn isolated<T>(
    seconds: u32,
    work: impl FnOnce() -> Result<T>,
) -> Result<Result<T, String>>
where
    T: Serialize + DeserializeOwned,
{
    let mut answer = tempfile::tempfile()?;
    // SAFETY: the child only computes, allocates and does I/O of its own, and never returns.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let no_core = libc::rlimit {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: these only change the limits of this process.
        unsafe {
            libc::setrlimit(libc::RLIMIT_CORE, &no_core);
            libc::alarm(seconds);
        }
        let result = catch_panic(work)
            .flatten()
            .map_err(|error| format!("{error:#}"));
        let is_written =
            serde_json::to_vec(&result).is_ok_and(|json| answer.write_all(&json).is_ok());
        // SAFETY: the parent's destructors and exit handlers must not run here.
        unsafe { libc::_exit(i32::from(!is_written)) }
    }

    let mut status = 0;
    // SAFETY: `status` outlives the call.
    if child < 0 || unsafe { libc::waitpid(child, &mut status, 0) } < 0 {
        return Err(io::Error::last_os_error().into());
    }
    let status = ExitStatus::from_raw(status);
    if !status.success() {
        return Ok(Err(describe(status)));
    }
    answer.rewind()?;
    let result: Result<T, String> = serde_json::from_reader(BufReader::new(answer))?;
    result.map(Ok).map_err(|error| anyhow!(error))
}

fn describe(status: ExitStatus) -> String {
    match status.signal() {
        Some(libc::SIGALRM) => "it ran out of time".to_owned(),
        _ => format!("it ended with {status}"),
    }
}
