/** Building pages from nodes, so that text from the VM or a notebook is never parsed as HTML. */

export function element<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  properties: Partial<HTMLElementTagNameMap[K]> = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[K] {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function button(label: string, onclick: () => unknown): HTMLButtonElement {
  return element('button', { className: 'agentcore-button', type: 'button', onclick }, label);
}

/** Without the spaces and quotes that come with a paste. */
export function typedIn(field: HTMLInputElement): string {
  return field.value.replace(/^[\s"']+|[\s"']+$/g, '');
}

export function download(href: string, name = ''): void {
  element('a', { href, download: name }).click();
}
