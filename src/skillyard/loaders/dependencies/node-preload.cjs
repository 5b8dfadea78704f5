// Lets `import` find a pack's npm packages, which lie beside this file. NODE_PATH serves only `require`.
const { register, registerHooks } = require("node:module");
const { pathToFileURL } = require("node:url");
const { isMainThread } = require("node:worker_threads");

const parentURL = pathToFileURL(__filename).href;

// Both hooks try the usual places first, and report the first failure if the pack's packages do not help.
function resolve(specifier, context, next) {
  try {
    return next(specifier, context);
  } catch (error) {
    if (error.code !== "ERR_MODULE_NOT_FOUND" || /^[./]/.test(specifier)) throw error;
    try {
      return next(specifier, { ...context, parentURL });
    } catch {
      throw error;
    }
  }
}

const hookForOlderNode = `
export async function resolve(specifier, context, next) {
  try {
    return await next(specifier, context);
  } catch (error) {
    if (error.code !== "ERR_MODULE_NOT_FOUND" || /^[./]/.test(specifier)) throw error;
    return next(specifier, { ...context, parentURL: ${JSON.stringify(parentURL)} }).catch(() => {
      throw error;
    });
  }
}`;

if (registerHooks) {
  registerHooks({ resolve });
} else if (register && isMainThread) {
  // Before Node 22.15 hooks run in a thread of their own, which loads this file too.
  register(`data:text/javascript,${encodeURIComponent(hookForOlderNode)}`);
}
