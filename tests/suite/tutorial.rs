//! The commands of `docs/tutorial.md`, with a real browser of a phone's size for the approval.

use std::path::Path;
use std::process::Command;

use crate::support::*;

#[test]
#[ignore = "needs the tools that ./tests/run installs"]
fn the_tutorial_leads_from_a_description_to_an_approval_on_a_phone() {
    let page = std::fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let blocks: Vec<_> = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    let (audit, earlier) = blocks.split_last().unwrap();
    let on_the_phone = r#"(cd "$REPOSITORY/tests/node" && node inbox/scenarios.js "{\"scenario\":\"tutorial\",\"link\":\"$INBOX/login#token=$APPROVER\"}")"#;
    let script = format!("trap 'kill $(jobs -p)' EXIT\n{}{on_the_phone}\n{audit}", earlier.concat());

    // Free ports take the place of the fixed ones, and there is a pause where a person would take one.
    let [agent, review, shop] = [(); 3].map(|()| free_port());
    let move_ports = format!("sed -i 's/8787/{agent}/; s/8788/{review}/' actiond.toml");
    let script = script
        .replace("python3 \"$REPOSITORY/examples/tutorial/shop.py\"", "python3 shop.py")
        .replace("8790", &shop.to_string())
        .replace("8788", &review.to_string())
        .replace("actiond check", &format!("{move_ports}; actiond check"))
        .replace("gate.log &", &format!("gate.log &\n{}", wait_for_ports([review, shop])));
    let site = Site::empty();
    site.write(
        "shop.py",
        std::fs::read_to_string(repository().join("examples/tutorial/shop.py"))
            .unwrap()
            .replace("8790", &shop.to_string()),
    );
    let binaries = Path::new(env!("CARGO_BIN_EXE_actiond")).parent().unwrap().display();
    let mut shell = Command::new("bash");
    shell.args(["-ec", &script]).current_dir(site.path("")).env_clear().env("REPOSITORY", repository());
    let output = Output::of(shell.env("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap())), "").success();

    for expected in ["cancel-open-orders", "Done:", r#""shipped" → "cancelled""#, "shop-lead", "/orders/2"] {
        assert_says(&output, expected);
    }
}
