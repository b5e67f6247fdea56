//! The conditions of jumps on x86_64. No plan for aarch64 has one.

use iced_x86::ConditionCode;

/// When a conditional jump is taken: the low four bits of its opcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition(u8);

impl Condition {
    pub(crate) fn new(code: ConditionCode) -> Option<Self> {
        use ConditionCode::*;
        let in_opcode_order = [o, no, b, ae, e, ne, be, a, s, ns, p, np, l, ge, le, g];
        in_opcode_order.iter().position(|&known| known == code).map(|place| Self(place as u8))
    }

    /// The low four bits of the opcode.
    pub(crate) fn bits(self) -> u8 {
        self.0
    }

    /// Whether the jump is taken with these `RFLAGS`.
    pub fn holds(self, flags: u64) -> bool {
        let [carry, parity, zero, sign, overflow] =
            [0, 2, 6, 7, 11].map(|bit| flags >> bit & 1 == 1);
        let less = sign != overflow;
        let tests = [overflow, carry, zero, carry || zero, sign, parity, less, less || zero];
        tests[usize::from(self.0 / 2)] != (self.0 % 2 == 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conditions_agree_with_comparisons() {
        for (a, b) in (0..=255u8).flat_map(|a| (0..=255u8).map(move |b| (a, b))) {
            let (signed_a, signed_b) = (a as i8, b as i8);
            let (difference, overflow) = signed_a.overflowing_sub(signed_b);
            let flags = u64::from(a < b)
                | u64::from(a == b) << 6
                | u64::from(difference < 0) << 7
                | u64::from(overflow) << 11;
            let holds = |code| Condition::new(code).unwrap().holds(flags);
            assert_eq!(holds(ConditionCode::ne), a != b);
            assert_eq!(holds(ConditionCode::a), a > b);
            assert_eq!(holds(ConditionCode::b), a < b);
            assert_eq!(holds(ConditionCode::ge), signed_a >= signed_b);
            assert_eq!(holds(ConditionCode::le), signed_a <= signed_b);
            assert_eq!(holds(ConditionCode::s), difference < 0);
        }
    }
}
