//! What a kernel or copy was part of when it was submitted. Each carries all of it, so no reader
//! needs the calls or the markers to know it.

use crate::catalog::{GraphId, NameId, StreamId};
use std::sync::Arc;

/// Empty for work that was submitted outside any HIP call, RCCL call and range.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Context {
    /// The `FunctionId` of the outermost HIP or RCCL call, even if a filter left that call out.
    pub function: Option<u16>,
    pub stream: Option<StreamId>,
    pub task: Task,
    pub ranges: Ranges,
}

/// What the call asked for. One call can take several kernels or copies, and each has the whole task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Task {
    #[default]
    Other,
    Graph(GraphNode),
    /// A kernel with this task is one of HIP's own.
    Copy {
        bytes: u64,
    },
    /// A kernel with this task is one of HIP's own.
    Fill {
        bytes: u64,
    },
    Collective(Collective),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GraphNode {
    pub graph: GraphId,
    /// Counts this graph's launches from 1.
    pub launch: u32,
    /// Counts the launch's kernels from 0, in order of submission. It is 0 for a copy.
    pub position: u32,
}

/// An RCCL operation, or a group of them, which RCCL runs in one kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Collective {
    /// The `FunctionId` of the first operation. The communicator and the rank are its too.
    pub function: u16,
    pub operations: u16,
    /// The address of the `ncclComm_t`.
    pub communicator: u64,
    pub rank: u32,
    /// Count times element size, summed over the operations.
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Range {
    /// The `correlation` of its marker, which tells one pass through a range from the next.
    pub id: u64,
    /// See [`crate::catalog::Catalog::name`].
    pub name: NameId,
}

/// The ranges that the submitting thread had open, outermost first. Cloning does not allocate.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranges(Option<Arc<[Range]>>);

impl Ranges {
    /// Of more than this, the innermost and the outermost ones are kept.
    pub const LIMIT: usize = 28;
}

impl std::ops::Deref for Ranges {
    type Target = [Range];

    fn deref(&self) -> &[Range] {
        self.0.as_deref().unwrap_or_default()
    }
}

impl FromIterator<Range> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range>>(ranges: I) -> Self {
        Self(Some(Arc::from_iter(ranges)).filter(|ranges: &Arc<[Range]>| !ranges.is_empty()))
    }
}
