//! Vector maths: rays from a camera are reflected by a sphere.

#[derive(Clone, Copy)]
struct Vec3 {
    x: f64,
    y: f64,
    z: f64,
}

#[derive(Clone, Copy)]
struct Ray {
    origin: Vec3,
    direction: Vec3,
}

#[derive(Clone, Copy)]
struct Sphere {
    centre: Vec3,
    radius: f64,
}

fn add(a: Vec3, b: Vec3) -> Vec3 {
    Vec3 {
        x: a.x + b.x,
        y: a.y + b.y,
        z: a.z + b.z,
    }
}

fn scale(v: Vec3, factor: f64) -> Vec3 {
    Vec3 {
        x: v.x * factor,
        y: v.y * factor,
        z: v.z * factor,
    }
}

fn dot(a: Vec3, b: Vec3) -> f64 {
    a.x * b.x + a.y * b.y + a.z * b.z
}

fn cross(a: Vec3, b: Vec3) -> Vec3 {
    Vec3 {
        x: a.y * b.z - a.z * b.y,
        y: a.z * b.x - a.x * b.z,
        z: a.x * b.y - a.y * b.x,
    }
}

fn normalize(v: Vec3) -> Vec3 {
    scale(v, 1.0 / dot(v, v).sqrt())
}

fn reflect(v: Vec3, normal: Vec3) -> Vec3 {
    add(v, scale(normal, -2.0 * dot(v, normal)))
}

/// Whether `ray` hits `sphere`, and after what distance.
fn intersect(ray: Ray, sphere: Sphere) -> (bool, f64) {
    let offset = add(ray.origin, scale(sphere.centre, -1.0));
    let along = dot(offset, ray.direction);
    let discriminant = along * along - dot(offset, offset) + sphere.radius * sphere.radius;
    if discriminant < 0.0 {
        return (false, 0.0);
    }
    (true, -along - discriminant.sqrt())
}

pub fn main(rays: i64) -> i64 {
    let sphere = Sphere {
        centre: Vec3 {
            x: 0.0,
            y: 0.0,
            z: 3.0,
        },
        radius: 1.5,
    };
    let mut light = Vec3 {
        x: 0.0,
        y: 0.0,
        z: 0.0,
    };
    for i in 0..rays {
        let pixel = Vec3 {
            x: (i & 255) as f64 / 128.0 - 1.0,
            y: ((i >> 8) & 255) as f64 / 256.0 - 0.25,
            z: 1.0,
        };
        let mut ray = Ray {
            origin: scale(pixel, 0.125),
            direction: normalize(pixel),
        };
        let (hit, distance) = intersect(ray, sphere);
        if hit {
            let point = add(ray.origin, scale(ray.direction, distance));
            let normal = normalize(add(point, scale(sphere.centre, -1.0)));
            ray = Ray {
                origin: point,
                direction: reflect(ray.direction, normal),
            };
        }
        light = add(light, cross(ray.origin, add(ray.direction, pixel)));
    }
    (dot(light, light).sqrt() * 1000000.0) as i64
}
