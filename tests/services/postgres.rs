//! A PostgreSQL server of the test's own.

use super::{PASSWORD, free_port};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// The server will not run as root, so root runs it as this user.
const NOBODY: u32 = 65534;

pub struct Postgres {
    folder: TempDir,
    is_root: bool,
    pub port: u16,
}

/// Debian keeps the server's programs off the path.
fn program(name: &str) -> PathBuf {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let installed = versions.map(|version| version.path().join("bin")).filter(|folder| folder.join("initdb").exists());
    installed.max().unwrap_or_default().join(name)
}

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let name = command.get_program().to_owned();
    let output =
        command.output().unwrap_or_else(|error| panic!("cannot run {name:?}; .ci/install installs it: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end_matches('\n').into()
}

impl Postgres {
    /// A running server that has carried out `schema`.
    pub fn with(schema: &str) -> Postgres {
        let folder = TempDir::new().unwrap();
        let server = Postgres { is_root: folder.path().metadata().unwrap().uid() == 0, folder, port: free_port() };
        if server.is_root {
            chown(server.folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        std::fs::write(server.path("password"), PASSWORD).unwrap();
        server
            .run(&program("initdb"), "-D data -U app --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync");
        server.configure(&format!(
            "listen_addresses = '127.0.0.1'\nport = {}\nunix_socket_directories = ''",
            server.port
        ));
        server.configure("fsync = off\ntimezone = 'UTC'");
        server.start();
        server.sql(schema);
        server
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// It takes effect at the next start.
    pub fn configure(&self, lines: &str) {
        let path = self.path("data/postgresql.conf");
        std::fs::write(&path, std::fs::read_to_string(&path).unwrap() + lines + "\n").unwrap();
    }

    pub fn start(&self) {
        self.run(&program("pg_ctl"), "start -D data -l log --wait --timeout 180");
    }

    /// Stops it as a crash would, with no checkpoint of its own.
    pub fn crash(&self) {
        self.run(&program("pg_ctl"), "stop -D data --mode immediate");
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    pub fn url_at(port: u16) -> String {
        format!("postgres://app:{PASSWORD}@127.0.0.1:{port}/postgres")
    }

    /// Rows on lines, with `|` between their values.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        output_of(&mut self.psql(statements))
    }

    pub fn psql(&self, statements: &str) -> Command {
        let mut psql = Command::new(program("psql"));
        psql.env_clear().env("PGCLIENTENCODING", "UTF8").args(["-XqAtc", statements, &self.url()]);
        psql
    }

    pub fn pgbench(&self, arguments: &str) -> Command {
        let mut pgbench = Command::new(program("pgbench"));
        pgbench.env_clear().args(arguments.split(' ')).arg(self.url());
        pgbench
    }

    /// A server whose log can be followed.
    pub fn logical(schema: &str) -> Postgres {
        let server = Postgres::with(schema);
        server.configure("wal_level = logical\nwal_sender_timeout = 3s");
        server.run(&program("pg_ctl"), "restart -D data -l log --wait --timeout 180");
        server
    }

    pub fn count(&self, table: &str) -> usize {
        self.sql(&format!("SELECT count(*) FROM {table}")).parse().unwrap()
    }

    /// Runs a program as the server's user, in its folder.
    #[track_caller]
    pub fn run(&self, program: &Path, arguments: &str) {
        output_of(&mut self.command(program, arguments));
    }

    fn command(&self, program: &Path, arguments: &str) -> Command {
        let mut command = Command::new(program);
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(self.folder.path()).args(arguments.split(' '));
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.command(&program("pg_ctl"), "stop -D data --mode immediate").output();
    }
}
