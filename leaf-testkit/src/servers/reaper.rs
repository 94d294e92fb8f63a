//! Clean-up that needs no destructor: a shell that outlives this program and acts when its
//! standard input closes. That covers statics, panics, Ctrl-C and `kill -9` alike.

use std::{
    io::{self, Write},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

#[derive(Debug)]
pub(super) struct Reaper(Child);

impl Reaper {
    /// Runs `script` at the end, with `$1` set to `subject` and `$last` to the last line told.
    pub fn new(script: &str, subject: &str) -> io::Result<Self> {
        let script =
            format!("trap '' INT TERM HUP; while read -r line; do last=$line; done; {script}");
        Command::new("/bin/sh")
            .args(["-c", &script, "leaf-reaper", subject])
            .env("last", "")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map(Self)
    }

    fn tell(&mut self, line: &str) -> io::Result<()> {
        self.0.stdin.as_mut().map_or(Ok(()), |stdin| writeln!(stdin, "{line}"))
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        // Waiting closes standard input first.
        let _ = self.0.wait();
    }
}

/// A temporary folder, removed at the end along with the process group that uses it.
#[derive(Debug)]
pub(super) struct Scratch {
    pub path: PathBuf,
    reaper: Reaper,
}

impl Scratch {
    /// The group gets `signal` first, and is killed if it stays.
    pub fn new(signal: &str) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("leaf-test-").tempdir()?;
        let script = format!(
            "if [ -n \"$last\" ]; then kill -s {signal} -- -$last; \
             for _ in 1 2 3 4 5 6 7 8 9 10; do kill -0 $last && sleep 0.2; done; \
             kill -0 $last && kill -s KILL -- -$last; fi; \
             rm -rf \"$1\" || {{ sleep 1; rm -rf \"$1\"; }}"
        );
        let reaper = Reaper::new(&script, &folder.path().to_string_lossy())?;
        Ok(Self { path: folder.keep(), reaper })
    }

    pub fn set_group(&mut self, group: Option<u32>) -> io::Result<()> {
        self.reaper.tell(&group.map(|id| id.to_string()).unwrap_or_default())
    }
}
