//! The README's first command.

use std::process::Command;

#[test]
fn a_second_run_goes_on_after_the_first_ones_segment() {
    let folder = tempfile::tempdir().unwrap();
    for expected in ["1\n2\n3\n4\n5\n", "1001\n1002\n1003\n1004\n1005\n"] {
        let output = Command::new(env!("CARGO_BIN_EXE_first-ids")).current_dir(&folder).output();
        assert_eq!(String::from_utf8(output.unwrap().stdout).unwrap(), expected);
    }
}
