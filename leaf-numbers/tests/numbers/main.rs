//! Series through their public API.

mod issuing;
mod opaque;
mod patterns;
mod restore;
mod settings;

use std::{
    sync::{Arc, Mutex},
    time::SystemTime,
};

use leaf_numbers::{Restart, Secret, Series, SeriesBuilder};

fn secret() -> Secret {
    Secret::new("correct horse battery staple").unwrap()
}

fn at(time: &str) -> SystemTime {
    time.parse::<jiff::Timestamp>().unwrap().try_into().unwrap()
}

fn builder(pattern: &str) -> SeriesBuilder {
    let builder = Series::builder("orders", pattern);
    if pattern.contains("{opaque") { builder.secret(secret()) } else { builder }
}

#[derive(Clone)]
struct Clock(Arc<Mutex<SystemTime>>);

impl Clock {
    fn new(time: &str) -> Self {
        Self(Arc::new(at(time).into()))
    }

    fn set(&self, time: &str) {
        *self.0.lock().unwrap() = at(time);
    }

    fn series(&self, pattern: &str, restart: Restart, zone: &str) -> Series {
        let clock = self.clone();
        let builder = builder(pattern).restart(restart).time_zone(zone);
        builder.clock(move || *clock.0.lock().unwrap()).build().unwrap()
    }
}
