// A browser moves a slider as soon as a finger touches it, even if the gesture then scrolls the
// page. This withholds the new value until the gesture is known to be a tap or a horizontal drag.
(() => {
  const MIN_DRAG_PIXELS = 8;
  const listen = (types, handler) =>
    types.forEach((type) => addEventListener(type, handler, { capture: true }));
  let gesture = null; // Null once its events may pass.

  function commitGesture() {
    const { slider, initialValue, withheldValue } = gesture;
    gesture = null;
    if (withheldValue === initialValue) return;
    slider.value = withheldValue;
    slider.dispatchEvent(new Event("input", { bubbles: true }));
  }

  listen(["pointerdown"], ({ pointerType, target: slider, screenX, screenY }) => {
    gesture = null;
    if (pointerType === "mouse" || !slider.matches("input[type=range]")) return;
    gesture = { slider, screenX, screenY, initialValue: slider.value, withheldValue: slider.value };
  });

  listen(["input", "change"], (event) => {
    if (event.target !== gesture?.slider) return;
    event.stopImmediatePropagation();
    if (event.type === "input") gesture.withheldValue = gesture.slider.value;
    gesture.slider.value = gesture.initialValue;
  });

  listen(["pointermove"], (event) => {
    if (!gesture || gesture.isScroll) return;
    const [dx, dy] = ["screenX", "screenY"].map((axis) => Math.abs(event[axis] - gesture[axis]));
    if (Math.max(dx, dy) < MIN_DRAG_PIXELS) return;
    if (dx > dy) commitGesture();
    else gesture.isScroll = true;
  });

  // The browser cancels the pointer when it starts to scroll, but the touch goes on.
  listen(["pointercancel"], () => gesture && (gesture.isScroll = true));
  listen(["pointerup"], (event) => {
    if (gesture?.isScroll) event.stopImmediatePropagation();
    else if (gesture) commitGesture();
  });
  listen(["touchend", "touchcancel", "keydown"], () => (gesture = null));
})();
