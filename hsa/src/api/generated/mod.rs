//! The generator writes every other file of this folder, in terms of the names below.

mod attributes;
pub mod enums;
pub mod functions;
pub mod hip_calls;
#[allow(non_snake_case, reason = "HIP's names")]
mod hip_enums;
pub mod id;
mod signatures;
mod structs;

use super::description::{
    Field, HandleKind, Param, Returns, STRING,
    Scalar::{Address, Bool, Enum, Float, Handle, Omitted, Signed, Unsigned},
    Shape::{self, *},
    Target::{self, *},
    When::{self, *},
};
use super::{Domain, Function, FunctionId};

pub(super) const fn value(name: &'static str, scalar: super::Scalar) -> Param {
    Param { name, scalar, target: None }
}

const fn pointer(name: &'static str, target: Target, when: When) -> Param {
    Param { name, scalar: Address, target: Some((target, when)) }
}

const fn field(name: &'static str, offset: usize, shape: Shape) -> Field {
    Field { name, offset, shape }
}
