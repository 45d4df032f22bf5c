//! Keeps OpenBLAS from waking its own threads for a factorisation too small to need them.
//!
//! Once woken they spin for about a tenth of a second, and take their cores from this crate's pool.
//! A solver that factorises a small matrix between passes would run at half speed throughout.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::OnceLock;

use super::{Restore, parallel};

/// Below this many operations OpenBLAS stays on one thread by itself.
const NEVER_THREADED: usize = 20_000;
/// From this many, its threads gain more than their spinning loses.
const WORTH_THREADS: usize = 400_000_000;

/// OpenBLAS's `openblas_get_num_threads` and `openblas_set_num_threads`.
#[derive(Clone, Copy)]
pub struct Switch {
    /// Reads the thread count.
    pub get: extern "C" fn() -> c_int,
    /// Sets it, for the whole process.
    pub set: extern "C" fn(c_int),
}

static SWITCH: OnceLock<Switch> = OnceLock::new();

/// Names the switch of a LAPACK that is found at run time. The `openblas` features need no call.
pub fn install(switch: Switch) {
    SWITCH.get_or_init(|| switch);
}

#[cfg(any(feature = "link-openblas", feature = "openblas-system", feature = "openblas-static"))]
fn switch() -> Option<Switch> {
    // SAFETY: these are OpenBLAS's signatures, and it takes any count.
    unsafe extern "C" {
        safe fn openblas_get_num_threads() -> c_int;
        safe fn openblas_set_num_threads(count: c_int);
    }
    Some(Switch { get: openblas_get_num_threads, set: openblas_set_num_threads })
}

#[cfg(not(any(
    feature = "link-openblas",
    feature = "openblas-system",
    feature = "openblas-static"
)))]
fn switch() -> Option<Switch> {
    SWITCH.get().copied()
}

/// Whether factorising an n×n matrix leaves OpenBLAS's threads awake.
pub fn woken_by(n: usize) -> bool {
    n.saturating_pow(3) >= WORTH_THREADS && parallel::threads() > 1
}

/// Runs LAPACK calls on an m×n matrix with no more threads than they repay and the caller allows.
pub fn suited_to<R>((m, n): (usize, usize), factorise: impl FnOnce() -> R) -> R {
    let flops = (m * n).saturating_mul(m.min(n));
    let Some(Switch { get, set }) = switch().filter(|_| flops >= NEVER_THREADED) else {
        return factorise();
    };
    let wanted = if flops < WORTH_THREADS { 1 } else { parallel::threads() as c_int };
    let current = get();
    let _restore = (wanted < current).then(|| {
        set(wanted);
        // Overlapping calls may end in any order, and the highest count was the first.
        Restore(move || set(current.max(get())))
    });
    factorise()
}
