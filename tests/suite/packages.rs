//! The packages and their systemd units.

use std::os::unix::net::UnixDatagram;
use std::process::Command;

use crate::support::*;

fn run(site: &Site, program: impl AsRef<std::ffi::OsStr>, args: &[&str]) -> String {
    let output = Output::of(Command::new(program).args(args).current_dir(site.path("")), "");
    output.stderr.clone() + &output.success()
}

#[tokio::test]
#[ignore = "needs the tools that ./tests/run installs"]
async fn the_deb_runs_the_demo_and_a_split_installation_as_its_units_would() {
    let (root, api) = (Site::empty(), Upstream::stripe());
    run(&root, "strip", &["-o", "built", env!("CARGO_BIN_EXE_actiond")]);
    let built = run(&root, repository().join("packaging/build"), &["./built", "."]);
    let named = |ending| built.lines().find(|file| file.ends_with(ending)).unwrap();
    run(&root, "dpkg-deb", &["--extract", named(".deb"), "."]);
    for file in [
        "bin/actiond",
        "share/man/man1/actiond-serve.1.gz",
        "share/bash-completion/completions/actiond",
        "lib/sysusers.d/actiond.conf",
    ] {
        assert!(root.path("usr").join(file).is_file(), "{file}");
        assert_says(run(&root, "tar", &["-tf", named(".tar.gz")]), file);
    }
    let binary = root.path("usr/bin/actiond");
    assert_says(run(&root, &binary, &["demo"]), "sent 40000");

    run(
        &root,
        &binary,
        &[
            "init",
            "etc/actiond",
            "--split",
            "--stripe-url",
            &api.url,
            "--store",
            root.path("store.db").to_str().unwrap(),
        ],
    );
    let (config, address) = ("etc/actiond/actiond.toml", split::own_address());
    root.write(config, root.read(config).replace("127.0.0.1:87", &format!("{address}:87")))
        .write("etc/actiond/secrets/stripe_key", "sk_test_x");
    let token = Output::of(Command::new(&binary).args(["agent", "add", "bot", "--config"]).arg(root.path(config)), "")
        .success();
    let (systemd, mut running) = (UnixDatagram::bind(root.path("notify")).unwrap(), Vec::new());
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    for (role, drop_in) in [("gate", ""), ("executor", "LoadCredential=stripe_key:/etc/actiond/secrets/stripe_key")] {
        let path = format!("usr/lib/systemd/system/actiond-{role}.service");
        let unit = format!("{}{drop_in}", root.read(&path));
        let values = |key: &'static str| unit.lines().filter_map(move |line| line.strip_prefix(key));
        for (name, file) in values("LoadCredential=").filter_map(|it| it.split_once(":/")) {
            root.write(&format!("{role}/{name}"), root.read(file));
        }
        let rooted =
            |text: &str| text.replace("/usr/bin/", root.path("usr/bin/").to_str().unwrap()).replace(" /etc/", " etc/");
        let start = rooted(values("ExecStart=").next().unwrap());
        let mut command = Command::new(start.split(' ').next().unwrap());
        command
            .args(start.split(' ').skip(1))
            .current_dir(root.path(""))
            .env_clear()
            .env("CREDENTIALS_DIRECTORY", root.path(role));
        command.env("NOTIFY_SOCKET", root.path("notify")).env("CACHE_DIRECTORY", root.path("cache"));
        running.push(Gate::start(command).await);
        let mut message = [0; 64];
        systemd.recv(&mut message).unwrap();
        assert!(message.starts_with(b"READY=1"));

        root.write(&path, rooted(&root.read(&path)));
        assert!(!run(&root, "systemd-analyze", &["verify", "--man=no", &path]).contains("actiond"));
        run(&root, "systemd-analyze", &["security", "--offline=yes", "--threshold=20", &path]);
    }
    assert_says(
        running[0].cli(&root, token.trim(), &["propose", "billing.refund.issue", "charge=ch_1", "amount=1"]).success(),
        "Done",
    );
    assert!(!running[1].log().contains("could sign") && api.writes().len() == 1);
}
