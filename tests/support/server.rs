//! A server process on a free loopback port, with its own temporary directory.

use std::ffi::{OsStr, OsString};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{self, Child, ExitStatus};
use std::sync::LazyLock;
use std::{env, fs, thread};

use tempfile::TempDir;

use super::{Client, Command, wait_until};

/// Returns `SIGN_MODULE` if set. Otherwise builds this checkout's release module, once per process.
pub fn get_module_path() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| match env::var_os("SIGN_MODULE") {
        Some(path) => fs::canonicalize(path).expect("SIGN_MODULE is not an existing file"),
        None => build_module(),
    });
    &PATH
}

fn build_module() -> PathBuf {
    let status = process::Command::new(env!("CARGO"))
        .args(["build", "--release", "--quiet"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .status();
    assert!(status.unwrap().success(), "the module does not build");
    let file = format!("release/libredis_sign{}", env::consts::DLL_SUFFIX);
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name(file)
}

pub(super) fn get_wrapper_command() -> Vec<String> {
    let prefix = env::var("SERVER_WRAPPER").unwrap_or_default();
    prefix.split_whitespace().map(String::from).collect()
}

/// `SERVER_CONFIG`: config lines for every server, separated by semicolons.
fn get_extra_config() -> String {
    env::var("SERVER_CONFIG").unwrap_or_default().replace(';', "\n") + "\n"
}

/// Whether every bit write makes its key a native bitmap.
pub fn uses_native_bitmaps() -> bool {
    get_extra_config().contains("bitmap-default-roaring yes")
}

/// With `SERVER_IO_THREADS=n`, each server has `n` I/O threads and an AOF, and each standalone
/// primary with the module has a replica. A test's own config overrides the first two.
fn get_io_thread_count() -> Option<String> {
    env::var("SERVER_IO_THREADS").ok()
}

/// Another process may bind the returned port first, so callers must retry.
pub fn find_free_port() -> u16 {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    listener.local_addr().unwrap().port()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    Redis,
    Valkey,
}

/// Server configuration. The default loads the module, with no time zone and no persistence.
#[derive(Clone, Default)]
pub struct ServerBuilder {
    without_module: bool,
    config: String,
    args: Command,
    env: Vec<(String, OsString)>,
}

impl ServerBuilder {
    pub fn without_module(mut self) -> Self {
        self.without_module = true;
        self
    }

    /// Adds a line to the config file.
    pub fn config(mut self, line: &str) -> Self {
        self.config += &format!("{line}\n");
        self
    }

    /// Adds to the command line, as in `--appendonly yes`.
    pub fn args(mut self, args: impl Into<Command>) -> Self {
        self.args = self.args.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    #[track_caller]
    pub fn start(&self) -> Server {
        match self.try_start() {
            Ok(server) => server,
            Err(log) => panic!("the server did not start:\n{log}"),
        }
    }

    /// Returns the server's log as the error if it exits during startup.
    pub fn try_start(&self) -> Result<Server, String> {
        loop {
            let dir = TempDir::new().unwrap();
            let mut server = Server { port: find_free_port(), dir, child: None, replica: None };
            match server.launch(self) {
                // Another process can take the port before the server binds it.
                Err(log) if log.contains("Address already in use") => continue,
                Err(log) => return Err(log),
                Ok(()) => {
                    server.replica = self.start_replica(&server);
                    return Ok(server);
                }
            }
        }
    }

    fn start_replica(&self, primary: &Server) -> Option<Box<Server>> {
        get_io_thread_count()?;
        let has_role = ["replicaof", "cluster-enabled"].iter().any(|it| self.config.contains(it));
        if self.without_module || has_role {
            return None;
        }
        let config = format!("replicaof 127.0.0.1 {}", primary.port);
        let replica = Self::default().without_module().config(&config).start();
        wait_until("the replica is in sync", || {
            replica.read_log().contains("Finished with success")
        });
        Some(Box::new(replica))
    }

    fn format_config_file(&self, port: u16) -> String {
        let mut file = format!(
            "bind 127.0.0.1\nport {port}\ncluster-port {}\nsave \"\"\nenable-debug-command local\n\
             enable-module-command local\nshutdown-on-sigterm now force\nrepl-diskless-sync-delay 0\n",
            find_free_port()
        );
        if !self.without_module {
            file += &format!("loadmodule {:?}\n", get_module_path());
        }
        if let Some(count) = get_io_thread_count() {
            file += &format!("io-threads {count}\nappendonly yes\n");
        }
        file + &get_extra_config() + &self.config
    }
}

/// Dropping it stops the process, and fails the test if the server crashed or the module panicked.
pub struct Server {
    pub port: u16,
    dir: TempDir,
    child: Option<Child>,
    replica: Option<Box<Server>>,
}

impl Server {
    #[track_caller]
    pub fn start() -> Self {
        ServerBuilder::default().start()
    }

    /// A new RESP3 connection.
    pub fn connect(&self) -> Client {
        let mut client = self.connect_resp2();
        client.call_ok("HELLO 3");
        client
    }

    pub fn connect_resp2(&self) -> Client {
        Client::connect(self.port)
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Returns the server's output, including that of earlier starts.
    pub fn read_log(&self) -> String {
        let bytes = fs::read(self.dir().join("log")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub fn get_flavour(&self) -> Flavour {
        match self.connect().call_ok("HELLO 3").get_field("server").as_bytes() {
            b"valkey" => Flavour::Valkey,
            _ => Flavour::Redis,
        }
    }

    /// Returns the major and minor version of Redis or Valkey.
    pub fn get_version(&self) -> (u32, u32) {
        let version = self.connect().call_ok("HELLO 3").get_field("version").to_text();
        let mut parts = version.split('.').map(|part| part.parse().unwrap());
        (parts.next().unwrap(), parts.next().unwrap())
    }

    /// Sends `SIGKILL`. Does nothing if the server is stopped.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    /// Sends `SIGTERM` and asserts exit code 0. The server saves only if its config enables saving.
    pub fn stop(&mut self) {
        if let Some(status) = self.terminate() {
            assert!(status.success(), "{status}:\n{}", self.read_log());
        }
    }

    /// Stops the server if it runs, and starts it with the same directory and port.
    #[track_caller]
    pub fn restart(&mut self, setup: &ServerBuilder) {
        self.stop();
        wait_until("the port is free again", || match self.launch(setup) {
            Ok(()) => true,
            Err(log) if log.contains("Address already in use") => false,
            Err(log) => panic!("the server did not start again:\n{log}"),
        });
    }

    fn launch(&mut self, setup: &ServerBuilder) -> Result<(), String> {
        let config = self.dir().join("redis.conf");
        fs::write(&config, setup.format_config_file(self.port)).unwrap();
        let log_offset = self.read_log().len();
        let path = self.dir().join("log");
        let log = fs::File::options().create(true).append(true).open(path);
        let log = log.unwrap();

        let mut command_line = get_wrapper_command();
        command_line.push(env::var("REDIS_SERVER").unwrap_or("redis-server".into()));
        let child = process::Command::new(&command_line[0])
            .args(&command_line[1..])
            .arg(config)
            .args(setup.args.0.iter().map(|arg| str::from_utf8(arg).unwrap()))
            .arg("--dir")
            .arg(self.dir())
            .envs(setup.env.iter().cloned())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn();
        self.child =
            Some(child.unwrap_or_else(|error| panic!("cannot run {}: {error}", command_line[0])));

        // Check the log, because an open port could belong to another process.
        wait_until("the server is ready", || {
            self.child.take_if(|c| c.try_wait().unwrap().is_some());
            self.child.is_none()
                || self.read_log()[log_offset..].contains("Ready to accept connections")
        });
        match self.child {
            Some(_) => Ok(()),
            None => Err(self.read_log().split_off(log_offset)),
        }
    }

    fn terminate(&mut self) -> Option<ExitStatus> {
        let child = self.child.as_mut()?;
        // SAFETY: no memory is passed, and the id is still the child's, as it has not been reaped.
        unsafe { libc::kill(child.id() as libc::pid_t, libc::SIGTERM) };
        wait_until("the server exits", || child.try_wait().unwrap().is_some());
        self.child.take().map(|mut child| child.wait().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if thread::panicking() {
            self.kill();
            let log = self.read_log();
            let lines: Vec<_> = log.lines().collect();
            let crash = lines.iter().position(|line| line.contains("BUG REPORT"));
            let start = crash.unwrap_or(lines.len().saturating_sub(5));
            let excerpt = &lines[start..lines.len().min(start + 60)];
            eprintln!("log of port {}:\n{}", self.port, excerpt.join("\n"));
            return;
        }
        // A wrapper such as valgrind reports errors through the exit code.
        if get_wrapper_command().is_empty() {
            self.kill();
        } else {
            self.stop();
        }
        let log = self.read_log();
        let has_crashed = log.contains("BUG REPORT") || log.contains("panicked");
        assert!(!has_crashed, "the server crashed or the module panicked:\n{log}");
    }
}
