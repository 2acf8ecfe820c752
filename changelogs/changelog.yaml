---
ancestor: null
releases:
  0.1.0:
    changes:
      known_issues:
        - Containers get IPv4 addresses only.
        - Kubernetes NetworkPolicy is not enforced.
      major_changes:
        - Sysctls and link attributes can be set on hosts and in containers, under
          an allowlist. ``vpcnet-tuning`` takes the configuration of the upstream
          ``tuning`` plugin.
        - The playbook ``audit`` compares a fleet with its inventory, changes nothing,
          and reports as JSON, JUnit XML and HTML. ``sweep`` finds leaked ENIs.
        - The playbook ``site`` gives every container on a node its own VPC address,
          from a warm pool of secondary addresses or /28 prefixes that an agent refills.
          The pool sizes itself, or follows fixed targets.
        - The playbooks ``image``, ``verify``, ``drain``, ``undrain`` and ``remove``
          serve autoscaling, staged rollouts and backing out.
      release_summary: The first release. It has been tested on real kernels and container
        runtimes with an emulated EC2, and not yet on AWS.
    release_date: '2026-12-25'
  0.2.0:
    changes:
      bugfixes:
        - A Multus that hands pods on to our network is not taken for a rival.
        - A ``rescue.json`` of a newer release is refused and left as it is.
        - A busy agent no longer misses a new ENI's link, which made a container wait
          ten seconds for another ENI.
        - A container gets the address that it asks for with ``--ip``, ``IP=`` or
          the capability ``ips``, or fails to start. ``podman network reload`` keeps
          a container's address.
        - A container that starts or stops while ``site`` replaces the agent's socket
          waits for up to a minute. On a busy node it could fail after two seconds.
        - A container's ``lo`` is up, also under a runtime that does not see to that.
        - A drained node refuses starts in prefix mode too, and does not pass ``verify``.
        - A host sysctl or link that is missing at boot no longer blocks the other
          settings, and is set when it appears.
        - A shortage that EC2 reports as ``InvalidParameterValue`` leads to the next
          subnet, and then to single addresses.
        - A stock installation gets no warning and no finding. ``cooldown_short``
          is reported only below the default, upstream's ``tuning`` only if a network
          uses it, and a second network is not told to remove ours.
        - After a change of mode, the rules of a returned prefix no longer cut off
          containers that get its addresses on another ENI. A prefix that EC2 took
          no longer makes its other addresses unreachable from the node.
        - An ENI is no longer given back while an address on it is cooling and stale
          reads omit that address.
        - Containers have traffic on a host where Docker has set the ``FORWARD`` policy
          to ``DROP``. The pool lets its links through in ``DOCKER-USER``, and ``remove``
          takes those rules away.
        - If the store was lost while the agent was calling EC2, the new one could
          lack the running containers' leases for up to 10 seconds. With a ``cooldown``
          shorter than that, their addresses could go back to EC2.
        - In check mode, ``ip_lease`` predicts a change on a node that has no pool
          yet, and ``pool_info`` is skipped there.
        - Kernel repair no longer waits for an EC2 call, or for the lock of a play
          that is making one.
        - On a node that runs aws-node, ``site`` names the steps that work.
        - One ENI without a link, or one ENI, subnet or action that EC2 refuses, no
          longer blocks the others.
        - Refills resume, and cooldowns keep their length, when the node's clock is
          set.
        - Stale reads of EC2 no longer cut off a container whose address was on another
          ENI of the same node a moment before.
        - The address and routes that cloud-init leaves on a pool ENI at boot are
          taken off.
        - The agent puts back a network that ``podman system prune`` has deleted.
        - The audit reports aws-node's pods whose addresses EC2 no longer assigns,
          and counts them as leased.
        - The audit, the doctor and ``site`` report a pool address that the host has
          put on one of its own links.
        - The commands ``vpcnet drain`` and ``vpcnet undrain`` refuse to run beside
          aws-node, as ``warm_pool`` does.
        - The conflist has the newest CNI version that all its chained plugins speak.
        - The options ``wait_timeout`` and ``--timeout`` also cover the wait for the
          pool's lock.
        - The page no longer calls a node "as declared" beside a waived error, or
          beside advice that fails the audit.
        - The page no longer draws as free the parts of a shared subnet that other
          accounts may use, and lists all its users.
        - The page's search matches an address exactly, and also looks at remedies,
          severities, states and waivers.
        - The playbook ``remove`` deletes conflists and metrics files from places
          that the inventory no longer names.
        - The playbook ``remove`` deletes the metrics file, which node_exporter would
          have gone on serving.
        - The playbook ``remove`` leaves other people's files in ``/etc/vpcnet``,
          and any allowlist, tuned setting or ``nftables`` package that somebody else
          has changed or now needs. It warns of each.
        - The playbook ``site`` mends damaged byte code, libraries, launchers and
          units.
        - The pool no longer collects addresses from a range in ``exclude_addresses``.
        - The pool no longer takes a route table, a mark or a route that somebody
          else uses.
        - The pool's ENIs no longer take router advertisements. In a subnet with IPv6
          they gave the node a second default route, on which its own traffic was
          dropped.
        - The removal tasks of the roles ``cni`` and ``tuning`` no longer install
          the code first.
        - The role ``cni`` refuses a node that has another cluster network, as ``site``
          does.
        - With the store lost, ``remove`` finds the pool's ENIs by their tags and
          deletes them, and lists the addresses on the primary ENI that it cannot
          account for.
        - '``eni``, ``subnet_capacity_info`` and the capacity warning of ``site``
          no longer mix the subnets of an Outpost with those of the region.'
        - '``site``, the role ``cni`` and ``cni_config`` refuse tuning that no container
          can have, also in check mode, and do not replace a working conflist with
          one whose plugins are missing or fail.'
        - amazon-ec2-net-utils and cloud-init go on setting up your own ENIs and secondary
          addresses, and see nothing of the pool. ``site`` lifts the masks that release
          0.1.0 put on amazon-ec2-net-utils, under which a node with an ENI of your
          own had two equal default routes after a reboot.
        - eni - a subnet that lacks the addresses or prefixes is named, in whichever
          form EC2 reports the shortage.
        - eni and eni_sweep - under a tag-scoped policy, they no longer fail on an
          ENI or attachment that is already gone.
        - ip_lease - an address that EC2 no longer assigns to the node is assigned
          again, or the task fails.
        - pool_simulate - the rows of a node called ``sum`` or ``total`` are no longer
          dropped.
      known_issues:
        - A node needs IPv4 itself, so IPv6-only subnets cannot be used.
        - Kubernetes NetworkPolicy is not enforced.
        - The playbooks ``takeover`` and ``handback`` have been run only against a
          stand-in for aws-node, and refuse IPv6.
      major_changes:
        - Containers can have IPv6, beside IPv4 or in its place, with ``vpcnet_ip_families``.
          The node's IAM policy then needs ``AssignIpv6Addresses`` and ``UnassignIpv6Addresses``.
          Its store has format version 2 for as long as it has IPv6.
        - The playbook ``takeover`` moves a node from aws-node to the pool with no
          pod restarted, and ``handback`` moves it back.
        - '``site`` gives Docker, podman 5 and Nomad the network ``vpcnet``, from
          the same pool as CNI runtimes. ``vpcnet_runtimes`` chooses among them.'
      minor_changes:
        - A CloudFormation template makes the nodes' role, instance profile and launch
          template.
        - A kubelet node that has no ``loopback`` plugin gets one.
        - A node makes independent EC2 calls side by side, so that a burst of starts
          waits for one round of new ENIs.
        - A refusal by IAM keeps the role, the resource and the cause. A primary ENI
          that lacks its tag is named, with the command that tags it.
        - A throttled node pauses longer, makes one call at a time, and does not create
          ENIs to get round the throttle.
        - An idle node reads EC2 less than twice an hour. It learns of a new Elastic
          IP from the metadata service, and of other changes to its ENIs' attributes
          within 70 minutes.
        - Containers have a link route to their gateway, so that VPN clients can add
          routes through it.
        - Each finding has a ``message`` in full sentences, and the play prints the
          audit's summary as plain lines with remedies.
        - Each node in ``audit.json`` has the time of its audit, and the page of a
          merged report shows the age of old slices.
        - Each step of a role is a task of its own, so the output names what changed,
          and a healthy run prints ``ok``.
        - Every role that installs something has removal tasks (``tasks_from=remove``),
          which the playbook ``remove`` runs.
        - Leases have ``addresses`` in status, ``ip_lease`` and the audit's report.
        - Nodes get only the code that they run, and no longer get pyroute2.
        - Published ports (``-p``, ``hostPort`` and Nomad's mapped ports) work without
          ``portmap``. A conflist that chains ``portmap`` keeps it. ``vpcnet status``
          and ``pool_info`` list the ``ports``.
        - Refused starts, missing links and calls that hang are problems in ``vpcnet
          status``. The metric ``vpcnet_problems_by_cause`` and the audit's rules
          ``starts_refused`` and ``pool_hindered`` report them too.
        - Somebody else's file in the place of one of ours is kept as ``NAME.vpcnet-saved``,
          and comes back on removal.
        - Subnets are reported with the fullest first. One that reaches ``vpcnet_audit_subnet_threshold``,
          90 percent unless set, is the new warning ``subnet_low``, which fails the
          play unless it is waived.
        - The agent notices within a minute that an address was taken from the node,
          or that the VPC gained a CIDR.
        - The audit and the doctor have the rules ``runtime_drift`` and ``max_pods_too_high``.
        - The audit has the rule ``start_fails``.
        - 'The audit''s reports list each node''s leases, and the page says which
          node and container hold an address. ``vpcnet_audit_leases: false`` leaves
          them out.'
        - The auto policy returns a large surplus after two minutes, keeps room for
          at most 48 more containers, and makes fewer calls on slow loads.
        - The command ``vpcnet doctor`` runs the audit's checks on a node, or follows
          one container's path.
        - The command ``vpcnet who`` says who has an address, or had it at a given
          time.
        - The command ``vpcnet`` is also in ``/usr/bin``, where sudo finds it on every
          system.
        - The journal, problems and findings give the names of pods, containers and
          Nomad jobs.
        - The manual is arranged as a tutorial, guides, explanations and reference,
          and ``examples/`` has fleets to copy.
        - The metrics ``vpcnet_leased_addresses`` and ``vpcnet_ipv6_prefixes``, and
          the audit's rule ``ip_family_drift``.
        - The module ``eni`` manages IPv6 addresses and prefixes.
        - The option ``link_prefix`` names pods' links as aws-node and Calico do.
        - The option ``mark_mask`` moves the bits of the packet mark that the pool
          uses, which overlap Cilium's.
        - The page keeps its filters, order and pages in the URL, prints whole on
          A4, fits a phone and works by keyboard.
        - The playbook ``remove`` refuses a node where another network uses ``vpcnet``
          or ``vpcnet-tuning``, and names its file. ``vpcnet_force`` overrides that.
        - The playbook ``selftest`` tries on one node every EC2 call and path that
          the pool uses, names a permission that is missing, and puts everything back.
        - The playbooks ``site`` and ``image`` have the tags ``runtime``, ``host``,
          ``agent``, ``pool``, ``tuning`` and ``cni``.
        - The pool option ``open_firewall`` (``vpcnet_open_firewall``) lets containers'
          traffic through iptables, ufw, nftables and firewalld. It is off by default.
        - The pool's ENIs take the connection-tracking timeouts and the ENA Express
          setting of the primary ENI. The new options ``tcp_established_timeout``,
          ``udp_stream_timeout``, ``udp_timeout``, ``ena_express`` and ``ena_express_udp``
          override them.
        - The role ``cni`` ends by proving that a container can start, and so do ``agent``
          and ``pool`` after a change. A play that used to pass on a node where none
          can now fails. ``vpcnet_prove_start`` turns the proof off.
        - The role ``host`` installs nftables with ``ansible.builtin.package``, and
          restarts systemd-networkd in a handler.
        - The service ``vpcnet-tune`` keeps running while a host setting belongs to
          a link or does not exist yet.
        - The variable ``vpcnet_networks`` declares further networks. The audit checks
          them, and those of ``cni_config`` tasks.
        - When ``subnets`` changes, idle ENIs move to the new subnets. The audit's
          rule ``eni_misplaced`` lists those that containers pin.
        - '``pool_simulate`` no longer guesses at forms of a trace that its manual
          does not list. Thousands marks are refused with the line and the value,
          and a row of totals counts as a node. ``cni_config`` refuses a ``src`` file
          that is neither UTF-8 nor UTF-16.'
        - '``pool_simulate`` returns ``mean_wait_seconds`` and ``longest_wait_seconds``.'
        - '``selection: aws_node`` draws an ENI as aws-node does. Use it in ``pool_simulate``,
          where ``random`` overstates aws-node''s idle addresses.'
        - '``site``, the audit (rule ``public_address_at_risk``, a warning) and ``eni``
          warn about a node whose auto-assigned public address would not come back
          after a stop and start, because it has or can get a second ENI.'
        - '``vpcnet drain`` prints its progress.'
        - '``vpcnet history`` lists the leases that a reboot ended, and ``--names``
          adds the columns ``address`` and ``name``.'
        - '``vpcnet status`` fits 100 columns. Its table of leases shows each container''s
          short id and name, and the whole owner is in ``vpcnet status --json``.'
        - '``vpcnet status``, ``pool_info`` and the metrics (cause ``firewall_blocks``)
          report a firewall that drops containers'' traffic. Status and the audit
          give the commands that open it.'
        - ansible-core 2.16 is enough.
      release_summary: 'This release adds IPv6, Docker, podman 5 and Nomad, a way
        to take nodes over from aws-node, and checks that tell why a

        node does not work. It has been tested on real kernels and container runtimes
        with an emulated EC2, and not yet on AWS.


        To upgrade, install the collection anew and run the playbook ``site``. Containers
        keep running, and inventories,

        playbooks and stored files of 0.1.0 work as they are. Run it with ``--check
        --diff`` first: ``site`` now fails on a node

        where no container could start, it gives its network to Docker, podman 5 and
        Nomad, and the audit has new rules. The

        page "Upgrade" of the manual has the steps.

        '
    fragments:
      - 0-summary.yml
      - bursts.yml
      - ec2-facts.yml
      - firewalls.yml
      - first-day.yml
      - green-play.yml
      - host-ownership.yml
      - ipv6.yml
      - live-addresses.yml
      - progress.yml
      - report.yml
      - role-steps.yml
      - runtimes.yml
      - takeover.yml
    release_date: '2026-12-31'
