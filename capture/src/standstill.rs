//! What only a living process knows of its queues. It is stored when one of them stops moving, so
//! that the capture of a program that hung and was killed explains the hang.

use crate::catalog::{AgentId, QueueId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standstill {
    pub at_ns: u64,
    pub queues: Vec<QueueState>,
    /// The signals that unfinished copies will complete, each with the copying agent.
    pub copies: Vec<(AgentId, u64)>,
    /// The threads that wait on one signal, each with that.
    pub threads: Vec<(u32, u64)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QueueState {
    pub id: QueueId,
    /// No packet before this is unfinished, except perhaps a barrier without a signal.
    pub oldest: u64,
    /// The hardware's read index. An intercept queue hides it.
    pub read: Option<u64>,
    /// The write index as the program sees it.
    pub write: u64,
    /// `oldest` has not moved since then.
    pub still_since_ns: Option<u64>,
    pub gap: Option<Gap>,
    /// Unfinished packets, each with the program's signal that it will complete.
    pub signals: Vec<(u64, u64)>,
}

/// A reserved slot that keeps itself and all later ones from the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub packet: u64,
    /// If so, it lacks only its doorbell.
    pub is_filled: bool,
    /// The one that reserved it.
    pub thread: Option<u32>,
}
