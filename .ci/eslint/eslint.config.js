// Each script of the review page is a CommonJS module; writer.py supplies `module` and `require`.
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  js.configs.recommended,
  {
    languageOptions: {
      ecmaVersion: 2022,
      sourceType: "commonjs",
      parserOptions: { ecmaFeatures: { impliedStrict: true } },
      globals: globals.browser,
    },
    rules: {
      "no-undef": "error",
      "no-unused-vars": "error",
      "prefer-const": ["error", { destructuring: "all" }],
      eqeqeq: "error",
      // `window` has these properties, so `no-undef` would not report a missing declaration.
      "no-restricted-globals": ["error", "event", "length", "name", "origin", "status", "top"],
    },
  },
];
