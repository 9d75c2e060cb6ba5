// Panning and zooming.

const viewport = byId("viewport");
const camera = { x: 0, y: 0, scale: 1 };
const MARGIN = 32, TOOLBAR = 44, READABLE = 0.7, LEGIBLE = 0.3;

function moveCamera(x, y, scale = camera.scale) {
  Object.assign(camera, { x, y, scale });
  byId("canvas").style.transform = `translate(${Math.round(x)}px, ${Math.round(y)}px) scale(${scale})`;
}

function zoom(factor, x = viewport.clientWidth / 2, y = viewport.clientHeight / 2) {
  const scale = Math.min(2, Math.max(0.01, camera.scale * factor));
  const by = scale / camera.scale;
  moveCamera(x - (x - camera.x) * by, y - (y - camera.y) * by, scale);
}

function boundsOf(boxes) {
  let left = Infinity, top = Infinity, right = -Infinity, bottom = -Infinity;
  for (const box of boxes) {
    left = Math.min(left, box.x);
    top = Math.min(top, box.y);
    right = Math.max(right, box.x + box.width);
    bottom = Math.max(bottom, box.y + box.height);
  }
  return { x: left, y: top, width: right - left, height: bottom - top };
}

function scaleToFit(box) {
  const across = (viewport.clientWidth - 2 * MARGIN) / box.width;
  const down = (viewport.clientHeight - 2 * MARGIN - TOOLBAR) / box.height;
  return Math.max(0.01, Math.min(1.15, across, down));
}

function centre(box, scale) {
  moveCamera(
    viewport.clientWidth / 2 - (box.x + box.width / 2) * scale,
    (viewport.clientHeight - TOOLBAR) / 2 - (box.y + box.height / 2) * scale,
    scale,
  );
}

// Moves no further than it takes to show the box.
function bringIntoView(box) {
  const shift = (start, length, room) => Math.max(MARGIN - start, Math.min(0, room - MARGIN - start - length));
  const { x, y, scale } = camera;
  moveCamera(
    x + shift(x + box.x * scale, box.width * scale, viewport.clientWidth),
    y + shift(y + box.y * scale, box.height * scale, viewport.clientHeight - TOOLBAR),
  );
}

viewport.addEventListener("wheel", (event) => {
  event.preventDefault();
  const pixels = event.deltaMode ? 20 : 1;
  if (event.ctrlKey || event.metaKey) {
    const corner = viewport.getBoundingClientRect();
    const turned = Math.max(-30, Math.min(30, event.deltaY * pixels));
    zoom(Math.exp(-turned / 120), event.clientX - corner.left, event.clientY - corner.top);
  } else {
    moveCamera(camera.x - event.deltaX * pixels, camera.y - event.deltaY * pixels);
  }
}, { passive: false });

viewport.addEventListener("pointerdown", (down) => {
  if (down.button || down.target.closest("button")) return;
  const { x, y } = camera;
  viewport.setPointerCapture(down.pointerId);
  viewport.onpointermove = (move) => moveCamera(x + move.clientX - down.clientX, y + move.clientY - down.clientY);
  viewport.onlostpointercapture = () => (viewport.onpointermove = null);
});

byId("zoom-in").onclick = () => zoom(1.3);
byId("zoom-out").onclick = () => zoom(1 / 1.3);
