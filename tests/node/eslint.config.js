// Lints all JavaScript in the repository. It lives here because this is where its plugins are installed.
import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/target/", "**/node_modules/", ".tools/", "clients/typescript/dist/"] },
  js.configs.recommended,
  { languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
