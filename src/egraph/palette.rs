//! The operators that rules may build, where the opset alone does not decide it.

use crate::error::{Error, Reason, Result};
use crate::ops::Op;

/// By default rules may build every declared operator, and the standard ones that the opset has.
#[derive(Debug, Default)]
pub struct Palette {
    /// Standard operators that rules may pass through on the way to a runtime's own, even in an
    /// opset that lacks them. Extraction never picks them there.
    pub steps: Vec<Op>,
    /// Declared operators that no rule may build, each with the reason.
    pub barred: Vec<(Op, String)>,
    /// Operators that rules look for, and that the target would only spell out again.
    pub lacked: Vec<Op>,
}

impl Palette {
    pub fn is_step(&self, op: &Op, opset: i64) -> bool {
        !op.is_in(opset) && self.steps.contains(op)
    }

    /// Whether a rule that builds the operator could ever apply.
    pub fn offers(&self, op: &Op, opset: i64) -> bool {
        (op.is_in(opset) || self.is_step(op, opset)) && self.admit(op).is_ok()
    }

    /// Whether building the operator could lead to a result.
    pub fn is_of_use(&self, op: &Op, opset: i64) -> bool {
        self.offers(op, opset) && (!self.lacked.contains(op) || self.steps.contains(op))
    }

    pub fn admit(&self, op: &Op) -> Result<()> {
        match self.barred.iter().find(|(own, _)| own == op) {
            Some((_, reason)) => Err(Error::new(reason.clone()).for_reason(Reason::Opset)),
            None => Ok(()),
        }
    }
}
