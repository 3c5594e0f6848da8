//! Choosing, installing and importing again, with a small description of our own.

use super::*;

const PETS: &str = r##"
openapi: 3.0.3
servers: [{url: "https://pets.example/v1"}]
components:
  securitySchemes: {key: {type: apiKey, in: header, name: X-Key}}
  schemas:
    Pet:
      type: object
      properties:
        id: {type: integer, readOnly: true}
        name: {type: string}
        age: {type: integer, default: 1}
        door_password: {type: string}
paths:
  /pets/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: integer}}]
    get:
      operationId: getPet
      responses: {200: {content: {application/json: {schema: {$ref: "#/components/schemas/Pet"}}}}}
    patch:
      operationId: updatePet
      summary: update a pet.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Pet"}}}}
  /pets/{id}/exec:
    get: {operationId: execPet}
  /broken:
    post:
      operationId: broken
      requestBody: {$ref: "../outside.yaml"}
"##;

fn pets() -> (Upstream, Site) {
    let api = Upstream::start(|_| {
        Reply::json(200, json!({ "id": 7, "name": "Rex", "age": 3, "door_password": "open-sesame" }))
    });
    let site = Site::new(&api);
    site.write("api/pets.yaml", PETS).write("outside.yaml", "content: {}");
    (api, site)
}

#[tokio::test]
async fn an_imported_update_shows_before_and_after_and_sends_only_what_was_given() {
    let (api, site) = pets();
    let said = site.run(&["import", "openapi", "api", "--as", "api", "--all", "--yes"]).success();
    assert_says(&said, "1 read(s) will run unreviewed");
    assert_says(&said, "api.broken: its `$ref` to `../outside.yaml` is outside the description's folder");
    assert_says(&said, "api.exec_pet: its method is a read's, but it seems to act");
    let gate = site.serve().await;

    let read = gate.run("api.get_pet", json!({ "id": 7 })).await;
    assert_eq!(read["result"]["body"], json!({ "id": 7, "name": "Rex", "age": 3 }));
    let update = gate.propose("api.update_pet", json!({ "id": 7, "name": "Max", "door_password": "new-words" })).await;
    let shown = gate.show(&update).await;
    assert_has(
        &shown,
        json!({ "state": "pending", "summary": "Update a pet: pets/7", "facts": { "name": { "value": "Rex", "to": "Max" } } }),
    );
    assert!(!shown.to_string().contains("open-sesame") && !shown.to_string().contains("new-words"), "{shown:#}");
    assert!(api.writes().is_empty());
    gate.approve("lead", &update).await.expect(200);
    gate.reaches(&update, "succeeded").await;
    assert_eq!(api.writes()[0].body, r#"{"door_password":"new-words","name":"Max"}"#);
}

#[tokio::test]
async fn a_get_that_acts_is_imported_by_name_and_waits_for_a_person() {
    let (api, site) = pets();
    import(&site, "openapi api/pets.yaml --as api --only execPet --yes");
    let gate = site.serve().await;
    let proposal = gate.propose("api.exec_pet", json!({ "id": 7 })).await;
    assert_eq!((proposal["state"].as_str(), api.count()), (Some("pending"), 0));
    gate.approve("lead", &proposal).await.expect(200);
    assert_eq!(gate.reaches(&proposal, "succeeded").await["writes"]["accepted"], 1);
}

#[test]
fn nothing_is_written_unless_it_is_selected_and_agreed_to() {
    let (_api, site) = pets();
    let settings = site.read("actiond.toml");
    let run = |more: &[&str]| site.run(&[&["import", "openapi", "api", "--as", "pets"], more].concat());
    assert_says(run(&["--list"]).success(), "pets.update_pet  irreversible  PATCH /pets/{id}  Update a pet");
    assert_says(run(&["--yes"]).failure(), "nothing is selected");
    assert_says(run(&["--all"]).failure(), "url = \"https://pets.example/v1\"");
    assert_says(run(&["--all", "--yes", "--set", "nmae=Rex"]).failure(), "no selected action has a parameter `nmae`");
    site.write("secrets/pets_token", "already-here");
    assert_says(run(&["--all", "--yes"]).failure(), "would have the secret pets_token sent to https://pets.example");
    assert_eq!(site.read("actiond.toml"), settings);
    assert!(!site.path("handlers").exists());

    run(&["--only", "get_pet", "--url", "http://127.0.0.1:9/v2", "--yes"]).success();
    assert_says(site.read("actiond.toml"), r#"auth = { name = "X-Key", kind = "header", secret = "pets_token" }"#);
    assert!(site.path("handlers/pets.get_pet.toml").exists());
    assert!(!site.path("handlers/pets.update_pet.toml").exists());
}

#[test]
fn importing_again_shows_what_widens_and_keeps_edits_and_fixed_values() {
    let (_api, site) = pets();
    let file = "handlers/api.update_pet.toml";
    import(&site, "openapi api --as api --only update_pet --set id=7 --yes");
    site.replace(file, "Update a pet: ", "Rename the pet ").append(file, "# Ask the vet first.");
    assert_eq!(import(&site, "openapi api --as api")["actions"][0]["status"], "unchanged");

    site.replace("api/pets.yaml", "        age:", "        owner: {type: string}\n        age:");
    let edited = site.read(file);
    let said = site.run(&["import", "openapi", "api", "--as", "api"]).failure();
    assert_says(&said, "This WIDENS api.update_pet");
    assert_says(&said, "it also sends json owner");
    assert_eq!(site.read(file), edited);

    import(&site, "openapi api --as api --yes");
    for kept in ["Rename the pet", "# Ask the vet first.", "settings.id", "params.?owner"] {
        assert_says(site.read(file), kept);
    }
    site.run(&["check"]).success();
}

#[test]
fn a_manifest_that_the_import_did_not_write_is_left_alone() {
    let (_api, site) = pets();
    let own = no_code("api.get_pet", &egress("POST /mine", ""));
    site.write("handlers/mine.toml", &own);
    assert_says(&import(&site, "openapi api --as api --all --yes")["actions"], "mine.toml is in the way");
    assert_eq!(site.read("handlers/mine.toml"), own);
}

#[test]
fn a_reference_fetches_nothing_and_follows_no_link_out_of_the_folder() {
    let (api, site) = pets();
    std::os::unix::fs::symlink(site.path("outside.yaml"), site.path("api/link.yaml")).unwrap();
    site.write("api/inside.yaml", "content: {}").write("api/key", "content: {}");
    let reason = |reference: &str| {
        site.write("api/pets.yaml", PETS.replace("../outside.yaml", reference));
        import(&site, "openapi api --as api --only broken --list")["actions"][0]["reason"].take()
    };
    assert_says(reason(&format!("{}/body.yaml", api.url)), "nothing is fetched");
    assert_says(reason("link.yaml"), "is outside");
    assert_says(reason(site.path("outside.yaml").to_str().unwrap()), "is outside");
    assert_says(reason("key"), "is not a .json");
    assert_eq!(reason("inside.yaml"), Value::Null);
    assert_eq!(api.count(), 0);
}

#[test]
fn a_value_that_cannot_be_fixed_in_an_installed_action_stops_the_import() {
    let (_api, site) = pets();
    import(&site, "openapi api --as api --only update_pet --yes");
    let set = |value| site.run(&["import", "openapi", "api", "--as", "api", "--yes", "--set", value]);
    assert_says(set("id=seven").failure(), "--set cannot be applied to api.update_pet");
    site.replace("handlers/api.update_pet.toml", "{{ params.?name }}", "Dear {{ params.?name.orValue('') }}");
    assert_says(set("name=Rex").failure(), "you have edited `egress[0].json.name`");
    set("id=7").success();
}
