//! What a caller lends a function between calls.

use std::any::Any;

use crate::runtime::memory;

/// Scratch space, warm starts and hints for one function. A single call makes a fresh one; a
/// solver keeps one for each function through its run.
pub struct Workspace {
    /// Whether the caller reads the value that a prox or gradient returns.
    pub wants_value: bool,
    /// The error that the caller can bear in this prox, in the units of x. Zero asks for full
    /// accuracy; only an iterative prox has a use for more.
    pub slack: f64,
    /// Seeds random starts.
    pub seed: u64,
    state: Option<Box<dyn Any + Send>>,
    parts: Vec<Workspace>,
}

impl Default for Workspace {
    fn default() -> Self {
        Self::seeded(0)
    }
}

impl Workspace {
    /// An empty workspace with this seed.
    pub fn seeded(seed: u64) -> Self {
        Self { wants_value: true, slack: 0.0, seed, state: None, parts: Vec::new() }
    }

    /// An empty workspace for a caller that ignores values.
    pub fn without_value() -> Self {
        Self { wants_value: false, ..Self::default() }
    }

    /// The function's own state, made by `fresh` on first use.
    pub fn state<S: Any + Send>(&mut self, fresh: impl FnOnce() -> S) -> &mut S {
        self.state.take_if(|state| !state.is::<S>());
        let state = self.state.get_or_insert_with(|| Box::new(fresh()));
        state.downcast_mut().expect("a state of another type was just dropped")
    }

    /// The workspace of a rule's `index`-th part, carrying this one's hints.
    pub fn part(&mut self, index: usize) -> &mut Workspace {
        if self.parts.len() <= index {
            self.parts.resize_with(index + 1, Self::default);
        }
        let part = &mut self.parts[index];
        (part.wants_value, part.slack, part.seed) = (self.wants_value, self.slack, self.seed);
        part
    }

    /// [`part`](Self::part), for a rule that needs the part's value whatever its caller wants.
    pub fn valued_part(&mut self, index: usize) -> &mut Workspace {
        let part = self.part(index);
        part.wants_value = true;
        part
    }

    /// `value`, computed only if the caller reads it.
    pub fn if_wanted(&self, value: impl FnOnce() -> f64) -> f64 {
        if self.wants_value { value() } else { 0.0 }
    }

    /// Lends `body` this workspace and a buffer of `len` entries, which holds what the last call
    /// left. The buffer is this workspace's state.
    pub fn with_buffer<T: Any + Send + Clone + Default, R>(
        &mut self,
        len: usize,
        body: impl FnOnce(&mut Self, &mut [T]) -> R,
    ) -> R {
        let mut buffer = std::mem::take(self.state(Vec::<T>::new));
        if buffer.len() != len {
            buffer = memory::zeros(len);
        }
        let result = body(self, &mut buffer);
        *self.state(Vec::new) = buffer;
        result
    }
}
