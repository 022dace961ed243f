use super::Kernel;
use crate::ir::OpName;
pub(super) fn kernel(_name: &OpName) -> Option<Kernel> {
    None
}
