//! The ways in which a long-running command is asked to stop.

use imgcompat_scanner::Error;

/// Listens from now on, so that a signal during start-up is not lost.
#[cfg(unix)]
pub(crate) fn stop_signal() -> Result<impl Future<Output = ()>, Error> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// The same for a command that has to clean up, and so must not be ended unasked by the loss of its terminal.
pub(crate) fn stop_or_hangup() -> Result<impl Future<Output = ()>, Error> {
    let stop = stop_signal()?;
    #[cfg(unix)]
    let stop = {
        use tokio::signal::unix::{SignalKind, signal};
        let (mut hangup, mut quit) = (signal(SignalKind::hangup())?, signal(SignalKind::quit())?);
        async move {
            tokio::select! {
                () = stop => {}
                _ = hangup.recv() => {}
                _ = quit.recv() => {}
            }
        }
    };
    Ok(stop)
}

/// A container that is stopped gets the shutdown event, and a console window that is closed the close event.
#[cfg(windows)]
pub(crate) fn stop_signal() -> Result<impl Future<Output = ()>, Error> {
    use tokio::signal::windows;
    let mut interrupt = windows::ctrl_c()?;
    let mut ctrl_break = windows::ctrl_break()?;
    let mut close = windows::ctrl_close()?;
    let mut shutdown = windows::ctrl_shutdown()?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = ctrl_break.recv() => {}
            _ = close.recv() => {}
            _ = shutdown.recv() => {}
        }
    })
}
