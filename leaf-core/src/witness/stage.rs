//! Whether a primary has a witness, and whether that is paused, as one counter that only rises.
//!
//! The counter is `generation * GENERATION + turn`. Each witness that the primary has had is one
//! generation. Its turn is 0 before it is required, and then goes round [`Phase`]'s other three.
//! So a later stage is always a higher number, and a store that shows a lower one has lost writes.

/// It leaves room for 2,047 witnesses in a column of 32 bits.
const GENERATION: i64 = 1 << 20;
const TURNS_PER_ROUND: i64 = 3;
/// More pauses than a store has between two backups.
const ROUNDS_LOST_AT_MOST: i64 = 100;

#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Stage(pub i64);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Phase {
    NoWitness,
    Required,
    /// Only the witness is told this, before the primary is paused.
    Pausing,
    Paused,
}

impl Stage {
    /// What a store without a record has.
    pub const NONE: Self = Self(0);

    pub fn generation(self) -> i64 {
        self.0 / GENERATION
    }

    pub fn phase(self) -> Phase {
        match self.0 % GENERATION {
            0 => Phase::NoWitness,
            turn if turn % TURNS_PER_ROUND == 1 => Phase::Required,
            turn if turn % TURNS_PER_ROUND == 2 => Phase::Pausing,
            _ => Phase::Paused,
        }
    }

    /// This stage if it has that phase, and otherwise the next one that has.
    pub fn on_to(self, phase: Phase) -> Self {
        let mut stage = self;
        while stage.phase() != phase {
            stage.0 = match phase {
                Phase::NoWitness => (self.generation() + 1) * GENERATION,
                _ => stage.0 + 1,
            };
        }
        stage
    }

    /// Whether it is high enough to have come from [`past_a_loss`](Self::past_a_loss).
    pub fn may_follow_a_loss(self) -> bool {
        self.0 % GENERATION > ROUNDS_LOST_AT_MOST * TURNS_PER_ROUND
    }

    /// The same phase, above any stage that a restore can have taken from the store, unless an
    /// earlier recovery started from the same backup.
    pub fn past_a_loss(self) -> Self {
        let later = Self(self.0 + ROUNDS_LOST_AT_MOST * TURNS_PER_ROUND);
        let fits = self.phase() != Phase::NoWitness && later.generation() == self.generation();
        if fits { later } else { self }
    }
}

#[test]
fn every_step_leads_up() {
    let mut stage = Stage::NONE;
    for phase in [Phase::Required, Phase::Pausing, Phase::Paused, Phase::Required, Phase::NoWitness]
    {
        let next = stage.on_to(phase);
        assert!(next > stage && next.phase() == phase && next.on_to(phase) == next);
        assert_eq!(next.past_a_loss().phase(), phase);
        stage = next;
    }
    assert_eq!((stage.generation(), stage.on_to(Phase::Required).generation()), (1, 1));
}

/// Stores keep these numbers, so they must never change.
#[test]
fn each_number_has_its_phase() {
    use Phase::*;
    let phases = [0, 1, 2, 3, 4, 1_048_576].map(|number| Stage(number).phase());
    assert_eq!(phases, [NoWitness, Required, Pausing, Paused, Required, NoWitness]);
    assert_eq!(Stage(3).past_a_loss(), Stage(303));
}
