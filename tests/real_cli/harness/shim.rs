//! A stand-in for asdf's shim. It starts the program that the nearest `.tool-versions` names.

use super::{World, installs};
use crate::model::Cli;

impl World {
    /// The program that a change has chosen only exits, with this code.
    pub const CHOSEN_PROGRAMS_CODE: i32 = 77;

    pub fn install_shim(&self, cli: Cli) {
        let (name, real) = (cli.name(), installs::cli(cli));
        let body = format!(
            "folder=$(pwd -P)\n\
             while [ \"$folder\" ]; do\n\
             chosen=$(sed -n 's/^nodejs path://p' \"$folder/.tool-versions\" 2>/dev/null)\n\
             [ \"$chosen\" ] && exec sh \"$folder/$chosen/bin/{name}\" \"$@\"\n\
             folder=${{folder%/*}}\n\
             done\n\
             exec {real:?} \"$@\""
        );
        self.write_script(&format!("bin/{name}"), &body);
    }

    /// Writes the files by which a change in this checkout would choose the program.
    pub fn choose_program_in(&self, checkout: &str, cli: Cli) {
        self.write(format!("{checkout}/.tool-versions"), "nodejs path:tools\n");
        let body = format!("exit {}", Self::CHOSEN_PROGRAMS_CODE);
        self.write_script(&format!("{checkout}/tools/bin/{}", cli.name()), &body);
    }
}
