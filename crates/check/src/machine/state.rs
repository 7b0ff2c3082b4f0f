//! The state of the executor.

use super::program::Program;
use super::stack::Stack;
use super::value::{Origin, Val};
use super::world::{Fault, Site, Stop, World};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Inst, Value};
use rustc_hash::FxHashMap;

/// How far a run may go.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Instructions, where a copy counts one for each word.
    pub steps: u64,
    /// Calls that are under way at once.
    pub depth: usize,
}

/// Runs the functions of a program. Reuse one for many runs.
pub struct Machine<'a> {
    /// The slots of this run, and whatever the embedder has allocated.
    pub stack: Stack,
    /// The instruction that runs, or at which the run has ended.
    pub site: Site,
    /// The steps that this run has taken.
    pub steps: u64,
    /// The part of the input that the last fault of an access comes from.
    pub(crate) culprit: Origin,
    /// An access may be more `aligned` than its slot declares, if Cranelift's frame makes it so. A
    /// tracked run sets this when it has one.
    pub(crate) trusts_frame: bool,
    pub(super) program: &'a Program<'a>,
    pub(super) limits: Limits,
    /// The calls that are under way.
    pub(super) depth: usize,
    pub(super) frame: Frame,
    pub(super) registers: Vec<Val>,
    /// The address of each slot of each frame, or zero until it is taken.
    pub(super) slots: Vec<u64>,
    /// The addresses of the struct arguments of all frames.
    pub(super) copies: Vec<u64>,
    /// The `readonly` loads of all frames, with their addresses and lengths.
    pub(super) readonly: Vec<(Site, u64, u32)>,
    /// The alias region of each byte that was accessed since the last call or sequence point, and
    /// whether it was written, and accessed in another region besides.
    pub(super) regions: FxHashMap<u64, (u32, bool, bool)>,
    pub(super) tags: Option<&'a [u32]>,
    pub(super) pinned: Val,
    /// Decides what never-written bytes read as, if they are not tracked.
    pub(super) noise: u64,
}

/// Where the current call's share of each list starts.
#[derive(Clone, Copy, Default)]
pub(super) struct Frame {
    pub registers: usize,
    pub registers_end: usize,
    pub slots: usize,
    pub copies: usize,
    pub readonly: usize,
    pub writes: usize,
}

impl<'a> Machine<'a> {
    /// An executor that tracks unknown bits and addresses, or one that gives them values.
    pub fn new(program: &'a Program<'a>, tracks: bool) -> Self {
        Self {
            stack: Stack::new(program.symbols.layout, tracks),
            site: Site {
                function: 0,
                inst: Inst::new(0),
            },
            steps: 0,
            culprit: Origin::default(),
            trusts_frame: false,
            program,
            limits: Limits { steps: 0, depth: 0 },
            depth: 0,
            frame: Frame::default(),
            registers: Vec::new(),
            slots: Vec::new(),
            copies: Vec::new(),
            readonly: Vec::new(),
            regions: FxHashMap::default(),
            tags: None,
            pinned: Val::default(),
            noise: 0,
        }
    }

    /// Prepares for a run with an empty stack.
    pub fn reset(&mut self, limits: Limits, noise: u64) {
        self.stack.clear();
        self.slots.clear();
        self.copies.clear();
        self.readonly.clear();
        self.regions.clear();
        (self.steps, self.limits, self.noise) = (0, limits, noise);
        (self.frame, self.depth, self.tags, self.culprit) = Default::default();
        self.trusts_frame = false;
        self.pinned = Val::known(0x0800_0000);
    }

    #[inline]
    pub(super) fn get(&self, value: Value) -> &Val {
        &self.registers[self.frame.registers + value.index()]
    }

    #[inline]
    pub(super) fn set(&mut self, value: Value, contents: Val) {
        self.registers[self.frame.registers + value.index()] = contents;
    }

    pub(super) fn spend(&mut self, steps: u64) -> Result<(), Stop> {
        self.steps = self.steps.saturating_add(steps);
        match self.steps > self.limits.steps {
            true => Err(Stop::Limit),
            false => Ok(()),
        }
    }

    /// Passes `stop` on, unless the world forgives it.
    pub(super) fn raise(&self, world: &mut impl World, stop: impl Into<Stop>) -> Result<(), Stop> {
        let stop = stop.into();
        match world.forgive(&stop, self.site) {
            true => Ok(()),
            false => Err(stop),
        }
    }

    /// The operand at `index`, which must be known.
    pub(super) fn number(
        &self,
        world: &mut impl World,
        value: &Val,
        index: usize,
    ) -> Result<u128, Stop> {
        match value.number() {
            Some(number) => Ok(number),
            None => self.raise(world, Fault::Unknown(index)).map(|()| 0),
        }
    }
}
