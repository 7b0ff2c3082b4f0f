//! Objects that stay in memory and are moved about: the idioms whose copies can go, and, as often,
//! something in between that makes the copy matter.

use super::Generator;
use super::places::{Base, Place};
use crate::dialect::Access;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{LibCall, Opcode};
use cranelift_sroa::end_life;

impl Generator<'_> {
    /// A value goes through a few buffers, from somewhere or to somewhere or both.
    pub(super) fn relay(&mut self) {
        self.scoped(|this| {
            let home = this.place(None, true);
            let mut buffers = vec![this.buffer(home.shape)];
            match this.rng.u8(..5) {
                0 | 1 => this.transfer(buffers[0], home),
                2 => this.initialize(buffers[0]),
                _ => this.build(buffers[0]),
            }
            for _ in 0..this.rng.u8(..3) {
                let (last, next) = (buffers[buffers.len() - 1], this.buffer(home.shape));
                this.meddle(home, &buffers);
                this.maybe(|this| this.transfer(next, last));
                buffers.push(next);
                if this.chance(20) {
                    this.end_life(last);
                }
            }
            this.meddle(home, &buffers);
            let last = buffers[buffers.len() - 1];
            match this.rng.u8(..5) {
                0 => this.observe_place(last),
                1 => {
                    let other = this.place(Some(home.shape), true);
                    this.maybe(|this| this.transfer(other, last));
                }
                _ => this.maybe(|this| this.transfer(home, last)),
            }
            if this.chance(30) {
                this.meddle(home, &buffers);
            }
            for buffer in buffers {
                if this.chance(30) {
                    this.end_life(buffer);
                }
            }
            this.observe_place(home);
        });
    }

    /// An object that indexing keeps in memory.
    fn buffer(&mut self, shape: usize) -> Place {
        Place {
            is_indexed: true,
            ..self.new_slot(shape)
        }
    }

    fn build(&mut self, place: Place) {
        for &field in &self.shape(place).fields {
            let value = self.value(field.ty);
            let access = Access::plain(Opcode::Store, field.ty);
            let is_indexed = field.offset > 0;
            self.store(
                Place {
                    is_indexed,
                    ..place
                },
                field.offset,
                access,
                value,
            );
        }
    }

    /// Now and then, only on some paths.
    fn maybe(&mut self, body: impl FnOnce(&mut Self)) {
        if self.chance(85) {
            return body(self);
        }
        let condition = self.condition();
        self.when(condition, body);
    }

    /// Reads and writes the objects, by their names and by others.
    fn meddle(&mut self, home: Place, buffers: &[Place]) {
        for _ in 0..self.rng.u8(..3) {
            let place = match self.rng.u8(..10) {
                0 => home,
                1 => self.place(Some(home.shape), true),
                2 => self.pick(buffers),
                _ => buffers[buffers.len() - 1],
            };
            self.maybe(|this| match this.rng.u8(..10) {
                0..4 => this.observe_place(place),
                4..7 => {
                    let field = this.field(place);
                    this.store_field(place, field);
                }
                choice => this.scoped(|this| {
                    this.places.extend([place; 8]);
                    match choice {
                        7 => this.call_helper(),
                        _ => this.statements(1..2),
                    }
                }),
            });
        }
    }

    /// Copies all of an object, with a call or with loads and stores.
    fn transfer(&mut self, to: Place, from: Place) {
        let size = self.shape(to).size;
        if size > 96 || self.rng.bool() {
            let [to, from] = [to, from].map(|place| self.address(place, 0));
            let len = self.constant(self.pointer, size);
            let libcall = self.pick(&[LibCall::Memcpy, LibCall::Memcpy, LibCall::Memmove]);
            self.call_libcall(libcall, [to, from, len]);
            return;
        }
        let [to, from] = [to, from].map(|place| Place {
            is_indexed: false,
            ..place
        });
        let (mut pending, mut offset) = (Vec::new(), 0);
        let is_interleaved = self.rng.bool();
        while let Some(ty) = [I64, I32, I16, I8]
            .into_iter()
            .find(|ty| offset + ty.bytes() <= size)
        {
            pending.push((
                offset,
                ty,
                self.load(from, offset, Access::plain(Opcode::Load, ty)),
            ));
            offset += ty.bytes();
            if offset == size && self.chance(25) {
                self.meddle(to, &[from]);
            }
            if offset == size || is_interleaved {
                for (offset, ty, value) in pending.drain(..) {
                    self.store(to, offset, Access::plain(Opcode::Store, ty), value);
                }
            }
        }
    }

    pub(super) fn end_life(&mut self, place: Place) {
        if let Base::Slot(slot, _) = place.base {
            end_life(self.builder.ins(), self.pointer, slot);
        }
    }
}
