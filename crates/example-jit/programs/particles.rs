//! A particle simulation: nested structs of `f32`, copied out of an array and back.

const COUNT: usize = 256;
const STEP: f32 = 0.015625f32;
const WALL: f32 = 10.0f32;

#[derive(Clone, Copy)]
struct Vec2 {
    x: f32,
    y: f32,
}

#[derive(Clone, Copy)]
struct Particle {
    position: Vec2,
    velocity: Vec2,
    mass: f32,
    bounces: i64,
}

fn advance(v: Vec2, rate: Vec2) -> Vec2 {
    Vec2 {
        x: v.x + rate.x * STEP,
        y: v.y + rate.y * STEP,
    }
}

/// The position and the speed along one axis, and whether a wall was hit.
fn confine(position: f32, speed: f32) -> (f32, f32, bool) {
    if position > WALL {
        (WALL, -speed, true)
    } else if position < -WALL {
        (-WALL, -speed, true)
    } else {
        (position, speed, false)
    }
}

fn spawn(index: usize) -> Particle {
    Particle {
        position: Vec2 {
            x: (index % 16) as f32 - 7.5f32,
            y: (index / 16) as f32 - 7.5f32,
        },
        velocity: Vec2 {
            x: (index % 7) as f32 - 3.0f32,
            y: (index % 5) as f32 - 2.0f32,
        },
        mass: (index % 3 + 1) as f32,
        bounces: 0,
    }
}

/// Pulls every particle towards `centre`, and returns their new centre of mass.
fn step(particles: &mut [Particle; COUNT], centre: Vec2) -> Vec2 {
    let mut moment = (
        Vec2 {
            x: 0.0f32,
            y: 0.0f32,
        },
        0.0f32,
    );
    for i in 0..COUNT {
        let mut particle = particles[i];
        let pull = Vec2 {
            x: (centre.x - particle.position.x) / particle.mass,
            y: (centre.y - particle.position.y) / particle.mass - 2.0f32,
        };
        particle.velocity = advance(particle.velocity, pull);
        let moved = advance(particle.position, particle.velocity);
        let (x, speed_x, hit_x) = confine(moved.x, particle.velocity.x);
        let (y, speed_y, hit_y) = confine(moved.y, particle.velocity.y);
        particle.position = Vec2 { x, y };
        if hit_x | hit_y {
            particle.velocity = Vec2 {
                x: speed_x,
                y: speed_y,
            };
            particle.bounces += 1;
        }
        particles[i] = particle;

        moment.0.x += x * particle.mass;
        moment.0.y += y * particle.mass;
        moment.1 += particle.mass;
    }
    Vec2 {
        x: moment.0.x / moment.1,
        y: moment.0.y / moment.1,
    }
}

pub fn main(steps: i64) -> i64 {
    let mut particles = [spawn(0); COUNT];
    for i in 1..COUNT {
        particles[i] = spawn(i);
    }
    let mut centre = particles[0].position;
    for _ in 0..steps {
        centre = step(&mut particles, centre);
    }
    let mut checksum = 0;
    for i in 0..COUNT {
        let position = particles[i].position;
        checksum += particles[i].bounces + ((position.x + position.y) * 4096.0f32) as i64;
    }
    checksum
}
