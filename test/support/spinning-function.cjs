let invocations = 0;

exports.handler = async ({ spin, waitMs = 0 }) => {
  while (spin);
  await new Promise((resolve) => setTimeout(resolve, waitMs));
  return ++invocations;
};
