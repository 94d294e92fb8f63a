use std::{env::consts, fs, thread};

/// The hardware, as far as the system tells.
pub(super) fn describe() -> String {
    let cores = thread::available_parallelism().map(|cores| format!("{cores} cores"));
    let memory = field("/proc/meminfo", "MemTotal").and_then(|total| {
        let kibibytes: f64 = total.split(' ').next()?.parse().ok()?;
        Some(format!("{:.0} GiB", kibibytes / 1024.0 / 1024.0))
    });
    let parts = [
        field("/proc/cpuinfo", "model name"),
        cores.ok(),
        memory,
        Some(format!("{} {}", consts::OS, consts::ARCH)),
        cfg!(debug_assertions).then(|| "a DEBUG BUILD, whose figures mean little".to_owned()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn field(path: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let line = text.lines().find(|line| line.starts_with(name))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}
