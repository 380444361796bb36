//! The part of a report that comes from the waves' saved state.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Waves {
    /// Completes "waves are missing because".
    pub missing: Option<String>,
}

impl Waves {
    pub fn missing(because: impl Into<String>) -> Self {
        Self { missing: Some(because.into()) }
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        Vec::from_iter(
            self.missing.iter().map(|cause| format!("Waves are missing because {cause}.")),
        )
    }
}
